import { expect, test } from 'vitest';
import { matches, runMarkdown } from '../support/docs/guide.js';

const run = (...lines) => runMarkdown(['```console', ...lines, '```', ''].join('\n'));

test.each([
  ['a…d', 'abcd', true],
  ['a…d', 'ab\ncd', false],
  ['a\n…\nd', 'a\nb\nc\nd', true],
  ['a.c', 'abc', false],
  ['a', 'a\nb', false],
  ['', 'a', false],
])('whether %j stands for %j is %s', (shown, printed, expected) => {
  expect(matches(shown, printed)).toBe(expected);
});

test('a guide fails if a command prints something else', async () => {
  await expect(run('$ echo one', 'two')).rejects.toThrow('It printed:\none');
});

test('a guide fails if a command fails in silence', async () => {
  await expect(run('$ false')).rejects.toThrow('exited with 1');
});

test('a guide fails if a command that is shown failing succeeds', async () => {
  await expect(run('$ echo error: no', 'error: no')).rejects.toThrow('exited with 0');
});

test('a guide with nothing to run fails', async () => {
  await expect(runMarkdown('```sh\ntrue\n```\n')).rejects.toThrow('no console block');
});
