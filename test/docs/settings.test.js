import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { proseOf, tablesIn } from '../support/docs/markdown.js';
import { ROOT } from '../support/processes.js';

const schema = JSON.parse(readFileSync(join(ROOT, 'config/gateway-config.schema.json'), 'utf8'));

/** Dotted names, as the reference writes them: they start afresh inside the entries of a list or a map. */
function settingsIn({ properties, items, additionalProperties, anyOf }, path = []) {
  if (anyOf?.[0].properties) return settingsIn(anyOf[0], path);
  if (properties) return Object.entries(properties).flatMap(([key, it]) => settingsIn(it, [...path, key]));
  const entry = items ?? additionalProperties;
  return [path.join('.'), ...(entry?.properties ? settingsIn(entry) : [])];
}

/** Those that no table of these pages has in its first column. */
function missingFrom(pages, settings) {
  const firstCells = pages
    .flatMap((page) => tablesIn(proseOf(`docs/reference/${page}.md`)))
    .flatMap(({ rows }) => rows.map(([first]) => first));
  return settings.filter((name) => !firstCells.some((cell) => cell.includes(`\`${name}\``)));
}

const { kinds, ...others } = schema.properties;

test('every setting has a row in the reference', () => {
  const settings = ['kinds', ...settingsIn({ properties: others })];
  expect(settings).toContain('listen.tls.certFile');
  expect(missingFrom(['configuration', 'limits'], settings)).toEqual([]);
});

test('every key of a kind has a row in the reference', () => {
  const keys = settingsIn(kinds.items);
  expect(keys).toContain('upstreamPath');
  expect(missingFrom(['templates', 'exec'], keys)).toEqual([]);
});
