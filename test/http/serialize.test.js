import { expect, test } from 'vitest';
import { fieldLines, requestLine } from '../../dist/http/serialize.js';

test.each([
  ['a second line in a value', 'X-A', 'a\r\nX-B: b'],
  ['a second line in a name', 'X-A: a\r\nX-B', 'b'],
  ['a bare CR', 'X-A', 'a\rb'],
  ['a character whose low byte is LF', 'X-A', 'a\u010ab'],
  ['a space in a name', 'X A', 'a'],
])('a header with %s is never written', (_name, name, value) => {
  expect(() => fieldLines([name, value])).toThrow(/does not allow/);
});

test('a target with a space is never written', () => {
  expect(() => requestLine('GET', '/a HTTP/1.1\r\nX: y')).toThrow(/target/);
});
