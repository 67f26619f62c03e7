import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { generated } from '../../scripts/generated.js';
import { ROOT } from '../support/processes.js';

test.each(Object.keys(generated))('%s is up to date (npm run schema)', (path) => {
  expect(parse(readFileSync(join(ROOT, path), 'utf8'))).toEqual(generated[path]);
});
