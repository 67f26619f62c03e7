import { expect, test } from 'vitest';
import { HeadReader } from '../../../dist/http/parser/head-reader.js';

test.each([
  ['\r\n', false],
  ['\r\n\r\n', false],
  ['\r\nG', true],
])('after %j, whether a head has begun is %s', (text, isMidHead) => {
  const heads = new HeadReader();
  expect([heads.push(Buffer.from(text), 0), heads.isMidHead]).toEqual([-1, isMidHead]);
});
