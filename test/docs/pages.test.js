import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { anchorsIn, linksIn, PAGES, proseOf, tablesIn } from '../support/docs/markdown.js';
import { ROOT } from '../support/processes.js';

function resolves(page, link) {
  const [path, anchor] = link.split('#');
  const target = path ? join(dirname(page), path) : page;
  return existsSync(join(ROOT, target)) && (!anchor || anchorsIn(proseOf(target)).includes(anchor));
}

describe.each(PAGES)('%s', (page) => {
  const prose = proseOf(page);

  test('has no link to a missing file or heading', () => {
    expect(linksIn(prose).filter((link) => !/^https?:/.test(link) && !resolves(page, link))).toEqual([]);
  });

  test('has no table with an empty heading', () => {
    expect(tablesIn(prose).filter(({ headings }) => headings.includes(''))).toEqual([]);
  });

  test('has no table row with an empty first cell', () => {
    expect(tablesIn(prose).flatMap(({ rows }) => rows.filter(([first]) => !first))).toEqual([]);
  });
});

test('the index links to every page of the docs', () => {
  const index = 'docs/README.md';
  const linked = [index, ...linksIn(proseOf(index)).map((link) => join('docs', link))];
  expect(PAGES.filter((page) => page.startsWith('docs/') && !linked.includes(page))).toEqual([]);
});
