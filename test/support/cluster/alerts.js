import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { CHART } from './chart.js';

export const ALERTS = parse(readFileSync(join(CHART, 'files/alerts.yaml'), 'utf8')).groups[0].rules;
