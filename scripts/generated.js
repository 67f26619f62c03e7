import { readdirSync, readFileSync } from 'node:fs';
import { parse } from 'yaml';
import { z } from 'zod';
import { configSchema } from '../dist/gateway/config.js';
import { valuesSchema } from './values-schema.js';

const CRDS = new URL('../config/crds/', import.meta.url);
const { version } = JSON.parse(readFileSync(new URL('../package.json', import.meta.url), 'utf8'));

/** The content of each file that is made from others. */
export const generated = {
  'config/chart/Chart.yaml': {
    apiVersion: 'v2',
    name: 'sluice',
    description: 'A data-plane gateway for Kubernetes',
    type: 'application',
    version,
    appVersion: version,
    kubeVersion: '>=1.28.0-0',
  },
  'config/gateway-config.schema.json': {
    title: 'Sluice GatewayConfig',
    ...z.toJSONSchema(configSchema, { io: 'input' }),
  },
  'config/chart/values.schema.json': valuesSchema,
  // A copy, since a chart cannot read outside its folder, and Flux and npm drop symbolic links.
  'config/chart/files/crds.json': readdirSync(CRDS)
    .sort()
    .map((name) => parse(readFileSync(new URL(name, CRDS), 'utf8'))),
};
