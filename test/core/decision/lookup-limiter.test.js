import { beforeEach, expect, test, vi } from 'vitest';
import { Refusal } from '../../../dist/contract/refusal.js';
import { Identities } from '../../../dist/core/auth/identities.js';
import { LookupLimiter } from '../../../dist/core/decision/lookup-limiter.js';
import { clockForTest } from '../../support/clock.js';

let clock;
let limiter;
beforeEach(() => {
  clock = clockForTest();
  limiter = new LookupLimiter({ lookups: 8, badTokensPerSecond: 10 }, true, new Identities());
});

const ask = (key, decide = async () => 'served') => limiter.run({ key }, decide).catch((error) => error.code);
const rejecting = () => vi.fn(() => Promise.reject(new Refusal(401, 'authorize', 'no')));

test('bad tokens reach the source at a bounded rate, and hold up no known caller', async () => {
  await ask('known');
  const source = rejecting();
  for (let ms = 0; ms < 5000; ms++) {
    await ask(`bad-${ms}`, source);
    await clock.advance(1);
  }
  expect(source.mock.calls.length).toBeGreaterThan(50);
  expect(source.mock.calls.length).toBeLessThanOrEqual(62);
  expect(await ask('known')).toBe('served');
});

test('good tokens, and one bad token repeated, do not use up the budget', async () => {
  const source = rejecting();
  for (let index = 0; index < 100; index++) {
    expect([await ask('expired', source), await ask(`new-${index}`)]).toEqual([401, 'served']);
  }
  expect(source).toHaveBeenCalledTimes(1);
});

test('a known caller’s flood fills only their own lane', async () => {
  await Promise.all([ask('greedy'), ask('modest')]);
  const stuck = vi.fn(() => new Promise(() => {}));
  const flood = Array.from({ length: 20 }, () => ask('greedy', stuck));
  expect([await flood[10], await ask('modest'), await ask('new')]).toEqual([503, 'served', 'served']);
  await clock.advance(2000);
  expect(await flood[2]).toBe(503);
  expect(stuck).toHaveBeenCalledTimes(2);
});
