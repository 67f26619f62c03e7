import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { NeedsWake } from '../../../dist/features/idle/needs-wake.js';
import { Waker } from '../../../dist/features/idle/waker.js';

const PROBE_MS = 50;
let probed;
let waker;

beforeEach(() => {
  vi.useFakeTimers();
  probed = [];
  /** Only the object "quick" ever comes up. */
  const probeFor = (needed) => async () => {
    probed.push(needed.instance.ref.key);
    await new Promise((resolve) => setTimeout(resolve, PROBE_MS));
    if (needed.instance.ref.key !== 'quick') throw needed;
  };
  waker = new Waker({ forget() {} }, probeFor);
});
afterEach(() => vi.useRealTimers());

vi.mock('node:timers/promises', () => ({
  setTimeout: (ms) => new Promise((resolve) => setTimeout(resolve, ms)),
}));

function wait(key, replica, onOver = () => {}) {
  const instance = { ref: { key }, idle: { wokenAt: Date.now(), policy: { wakeMs: 120_000 } } };
  const request = { scope: { ref: instance.ref, verb: 'proxy', replica } };
  return waker.wait(new NeedsWake('waking', 'not yet', instance, request), onOver);
}

test("waits for many made-up replicas of one object hold up no other object's wake", async () => {
  for (let index = 0; index < 1000; index++) wait('stuck', `${index}`);
  const onOver = vi.fn();
  wait('quick', undefined, onOver);
  await vi.advanceTimersByTimeAsync(500);
  expect(onOver).toHaveBeenCalled();
});

test('a wait for a named replica ends with its last call', async () => {
  const leave = wait('stuck', 'made-up');
  await vi.advanceTimersByTimeAsync(150);
  leave();
  await vi.advanceTimersByTimeAsync(5000);
  expect(probed).toEqual(['stuck']);
});
