import type { z } from 'zod';
import type { Catalog, Kind, Templates } from '../contract/object-ref.js';
import type { KindSettings } from './kinds.js';
import type { Settings } from './schema.js';

/** Checked settings with defaults and absolute paths: the only thing that the server accepts. */
export interface Config extends Settings {
  readonly catalog: Catalog;
  /** Whether the source lets the gateway write tenants' objects. */
  readonly canWrite: boolean;
  /** Whether `kubernetes.watch` is in force. */
  readonly watches: boolean;
  readonly decisionMs: number;
  /** Tells, in each record, which settings decided it. */
  readonly hash: string;
}

export type NoSettings = Record<never, never>;
/** The values that some settings have, once they are checked. */
export type Checked<Shape extends z.ZodRawShape> = { [Key in keyof Shape]: z.output<Shape[Key]> };

/** What a feature adds to the config. Each problem is written as `key: fix`. */
export interface ConfigPart<
  Shape extends z.ZodRawShape = NoSettings,
  OfKind extends z.ZodRawShape = NoSettings,
> {
  /** Keys at the top of the config. */
  readonly settings?: Shape;
  /** Keys of each of `kinds`. They become the `options` of its contract. */
  readonly kindSettings?: OfKind;
  /** Settings that are each valid, but cannot stand together. */
  conflicts?(settings: Settings & Checked<Shape>): Iterable<string>;
  kindConflicts?(kind: KindSettings & Checked<OfKind>, settings: Settings): Iterable<string>;
  /** Settings that are allowed, but are probably a mistake. */
  warnings?(config: Config & Checked<Shape>): Iterable<string>;
  resolvePaths?(settings: Checked<Shape>, resolve: (path: string) => string): void;
  /** A kind that needs no entry in `kinds`, and the Templates of its objects. */
  builtIn?(settings: Settings): { readonly kind: Kind; readonly templates: Templates };
}

/** The namespaces in which the gateway lists and watches. Undefined is all. */
export function watchedNamespaces({ kubernetes }: Settings): readonly string[] | undefined {
  return kubernetes?.namespaces?.length ? kubernetes.namespaces : undefined;
}

/** The namespaces in which a kind is listed, or one undefined for all. */
export function scopesOf(
  { namespaced }: { readonly namespaced: boolean },
  config: Settings,
): readonly (string | undefined)[] {
  return (namespaced && watchedNamespaces(config)) || [undefined];
}
