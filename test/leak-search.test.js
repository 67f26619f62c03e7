import { expect, test } from 'vitest';
import { findLeak } from './support/gateway/world.js';

test.each([
  ['plain', 'Bearer secret-token'],
  ['in base64', `k8s.io.${btoa('secret-token')}`],
])('the search that ends every test finds a token that is %s', (_name, line) => {
  expect(findLeak([`fine\n${line}`], ['secret-token'])).toBe(line);
});
