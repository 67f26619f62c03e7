import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from '../support/processes.js';

const read = (...path) => readFileSync(join(ROOT, ...path), 'utf8');

test('each guarantee names a test that exists', () => {
  const named = [...read('docs/guarantees.md').matchAll(/\]\((.+?)\): "(.+?)"/g)];
  expect(named.length).toBeGreaterThan(10);
  for (const [, file, title] of named) expect(read('docs', file).includes(title), title).toBe(true);
});

test('each link leads to a file', () => {
  const pages = readdirSync(join(ROOT, 'docs')).filter((name) => name.endsWith('.md'));
  for (const page of ['README.md', ...pages.map((name) => `docs/${name}`)]) {
    for (const [, target] of read(page).matchAll(/\]\((?!https?:|#)([^)#]+)/g)) {
      expect(existsSync(join(ROOT, dirname(page), target)), `${page}: ${target}`).toBe(true);
    }
  }
});
