import { expect, test } from 'vitest';
import { BufferBudget } from '../../../dist/core/limits/buffer-budget.js';

const MIB = 1 << 20;

function setUp() {
  const calls = [];
  const budget = new BufferBudget({ bufferedMiB: 20, bufferedMiBPerCaller: 10 }, () => calls);
  const hold = (heldCaller, mib) => {
    const call = { heldCaller, bufferedBytes: 0, fail: ({ code }) => (call.cutWith = code) };
    calls.push(call);
    budget.charge(call, mib * MIB);
    return call;
  };
  return { budget, hold, codes: () => calls.map((call) => call.cutWith) };
}

test('a caller over their share loses their largest call, and no one else loses any', () => {
  const { hold, codes } = setUp();
  for (const call of [
    ['other', 8],
    ['greedy', 3],
    ['greedy', 6],
    ['greedy', 2],
  ])
    hold(...call);
  expect(codes()).toEqual([undefined, undefined, 429, undefined]);
});

test('over the total, the caller who holds most is cut, and not the one who came last', () => {
  const { hold, codes } = setUp();
  for (const call of [
    ['a', 9],
    ['b', 10],
    ['modest', 2],
  ])
    hold(...call);
  expect(codes()).toEqual([undefined, 503, undefined]);
});

test('a call that was cut is not given back twice', () => {
  const { budget, hold } = setUp();
  hold('a', 1);
  budget.charge(hold('a', 10), -10 * MIB);
  expect(budget.bytes).toBe(MIB);
});

test('nothing stays counted when some bytes were held before the caller was known', () => {
  const call = { bufferedBytes: 0 };
  const budget = new BufferBudget({ bufferedMiB: 1, bufferedMiBPerCaller: 1 }, () => [call]);
  budget.charge(call, 30);
  call.heldCaller = 'caller';
  for (const delta of [500, -30, -500]) budget.charge(call, delta);
  expect(budget.bytes).toBe(0);
});
