import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parseAst } from 'vitest/node';
import { proseOf, tablesIn } from '../support/docs/markdown.js';
import { ROOT } from '../support/processes.js';

/** `test.each(rows)` gives `test.each`. */
function nameOf(callee) {
  if (callee.type === 'CallExpression') return nameOf(callee.callee);
  if (callee.type === 'MemberExpression') return `${nameOf(callee.object)}.${callee.property.name}`;
  return callee.name;
}

/** From the syntax tree, so that a comment, another string or a skipped test does not count. */
function titlesIn(node) {
  if (typeof node !== 'object' || node === null) return [];
  const name = node.type === 'CallExpression' ? (nameOf(node.callee) ?? '') : '';
  if (/^(test|describe)\b.*\.(skip|todo)\b/.test(name)) return [];
  const title = /^(test|describe)\b/.test(name) && node.arguments.length > 1 && node.arguments[0].value;
  return [...(title ? [title] : []), ...Object.values(node).flatMap(titlesIn)];
}

const guarantees = tablesIn(proseOf('docs/guarantees.md')).flatMap(({ rows }) => rows);

test.each(guarantees)('a test has the whole title given for: %s', (_guarantee, cell) => {
  const named = [...cell.matchAll(/\]\((.+?\.test\.js)\): "(.+?)"/g)];
  expect(named).not.toEqual([]);
  for (const [, file, title] of named) {
    expect(titlesIn(parseAst(readFileSync(join(ROOT, 'docs', file), 'utf8')))).toContain(title);
  }
});

test('only the titles of tests that run are found', () => {
  const source = `
    // test('comment', () => {});
    describe.skip('skipped', () => test('inside', () => {}));
    test.each([['row']])('runs %s', () => log('text', 1));`;
  expect(titlesIn(parseAst(source))).toEqual(['runs %s']);
});
