import { beforeEach, expect, test, vi } from 'vitest';
import { Outage } from '../../../dist/contract/refusal.js';
import { StreamRechecker } from '../../../dist/core/decision/stream-rechecker.js';
import { clockForTest } from '../../support/clock.js';

let clock;
let recheck;
let streams;
beforeEach(() => {
  clock = clockForTest();
  clock.setWallTime(0);
  recheck = vi.fn(async () => ({ uid: 'uid' }));
  streams = new StreamRechecker(recheck, 30_000);
});

function open(callerKey, type = 'token') {
  const request = {
    caller: { key: callerKey, type },
    scope: { ref: { key: 'app' }, verb: 'log' },
    method: 'GET',
  };
  const call = { instance: { uid: 'uid' } };
  call.fail = () => {
    call.endedAt = clock.wallTime();
    streams.remove(call, request);
  };
  streams.add(call, request);
  return call;
}

test('rechecks follow pairs and not streams, are spread out, and come within the interval', async () => {
  const times = [];
  recheck.mockImplementation(async () => ({ uid: 'uid', at: times.push(clock.wallTime()) }));
  const calls = Array.from({ length: 2000 }, (_, index) => open(`caller-${index % 100}`));
  await clock.advance(30_000);
  expect(new Set(recheck.mock.calls.map(([{ caller }]) => caller.key)).size).toBe(100);
  expect(recheck).toHaveBeenCalledTimes(100);
  expect(new Set(times.map((time) => Math.floor(time / 1000))).size).toBeGreaterThan(10);
  for (const call of calls) call.fail();
  expect(clock.pending).toBe(0);
});

test.each([
  ['user', 5000],
  ['token', undefined],
])('with identitySeconds below a recheck, the stream of a %s ends at %s', async (type, endedAt) => {
  streams = new StreamRechecker(recheck, 300_000, 5000);
  const call = open('caller', type);
  await clock.advance(600_000);
  expect(call.endedAt).toBe(endedAt);
});

test('an outage ends streams only after about five minutes, and not all at once', async () => {
  const calls = Array.from({ length: 50 }, (_, index) => open(`caller-${index}`));
  recheck.mockRejectedValue(new Outage('authorize', 'down'));
  await clock.advance(240_000);
  recheck.mockResolvedValue({ uid: 'uid' });
  await clock.advance(60_000);
  recheck.mockRejectedValue(new Outage('authorize', 'down again'));
  await clock.advance(600_000);
  const lasted = calls.map(({ endedAt }) => (endedAt - 300_000) / 1000);
  expect(Math.min(...lasted)).toBeGreaterThan(270);
  expect(Math.max(...lasted)).toBeLessThan(390);
  expect(Math.max(...lasted) - Math.min(...lasted)).toBeGreaterThan(30);
});

test('a change that is about every stream has them all rechecked, a few at a time', async () => {
  for (let index = 0; index < 2000; index++) open(`caller-${index}`);
  recheck.mockImplementation(() => new Promise((resolve) => clock.setTimeout(resolve, 10, { uid: 'uid' })));
  streams.recheckNow(() => true);
  const atOnce = recheck.mock.calls.length;
  await clock.advance(1000);
  expect([atOnce, recheck.mock.calls.length]).toEqual([32, 2000]);
});
