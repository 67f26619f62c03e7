import type { z } from 'zod';
import type { KindShape } from '../config/kinds.js';
import { ConfigLoader } from '../config/load.js';
import type { coreSettings } from '../config/schema.js';
import type { Feature } from '../core/feature.js';
import * as listed from './features.js';

export const FEATURES: readonly Feature[] = Object.entries(listed)
  .sort(([a], [b]) => a.localeCompare(b))
  .map(([, feature]) => feature);

export const {
  schema: configSchema,
  load: loadConfig,
  finish: finishConfig,
  warningsIn,
} = new ConfigLoader(FEATURES);

type Listed = (typeof listed)[keyof typeof listed];
type Intersection<Union> = (Union extends unknown ? (each: Union) => void : never) extends (
  all: infer All,
) => void
  ? All
  : never;
type Input<Shape> = Shape extends z.ZodRawShape ? z.input<z.ZodObject<Shape, z.core.$strict>> : never;
type OfFeatures<Key extends 'settings' | 'kindSettings'> = Intersection<
  Listed extends infer Each ? (Each extends Pick<Feature, Key> ? NonNullable<Each[Key]> : never) : never
>;

/** The settings as a file or a program gives them. */
export type GatewayConfig = Input<Omit<typeof coreSettings, 'kinds'> & OfFeatures<'settings'>> & {
  kinds?: Input<KindShape & OfFeatures<'kindSettings'>>[] | undefined;
};
