import { expect, test } from 'vitest';
import { Refusal } from '../../../dist/contract/refusal.js';
import { UnattendedUse } from '../../../dist/features/idle/unattended-use.js';

test.each([
  ['too busy to answer puts a suspension off only twice', 504, [true, true, false]],
  ['down does not put a suspension off', 502, [false, false, false]],
])('an agent that is %s', async (_name, code, expected) => {
  const use = new UnattendedUse({
    findWork: async () => [{ failure: new Refusal(code, 'relay', 'no answer') }],
  });
  const candidate = {};
  const ask = () => use.mayBeInUse(candidate);
  expect([await ask(), await ask(), await ask()]).toEqual(expected);
});
