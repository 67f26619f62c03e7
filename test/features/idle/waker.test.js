import { beforeEach, expect, test, vi } from 'vitest';
import { NeedsWake } from '../../../dist/features/idle/needs-wake.js';
import { Waker } from '../../../dist/features/idle/waker.js';
import { clockForTest } from '../../support/clock.js';

let clock;
const PROBE_MS = 50;
let probed;
let waker;

beforeEach(() => {
  clock = clockForTest();
  probed = [];
  /** Only the object "quick" ever comes up. */
  const probeFor = (needed) => async () => {
    probed.push(needed.instance.ref.key);
    await new Promise((resolve) => clock.setTimeout(resolve, PROBE_MS));
    if (needed.instance.ref.key !== 'quick') throw needed;
  };
  waker = new Waker({ forget() {} }, probeFor);
});

function wait(key, replica, onOver = () => {}) {
  const instance = { ref: { key }, idle: { wokenAt: clock.wallTime(), policy: { wakeMs: 120_000 } } };
  const request = { scope: { ref: instance.ref, verb: 'proxy', replica } };
  return waker.wait(new NeedsWake('waking', 'not yet', instance, request), onOver);
}

test("waits for many made-up replicas of one object hold up no other object's wake", async () => {
  for (let index = 0; index < 1000; index++) wait('stuck', `${index}`);
  const onOver = vi.fn();
  wait('quick', undefined, onOver);
  await clock.advance(500);
  expect(onOver).toHaveBeenCalled();
});

test('a wait for a named replica ends with its last call', async () => {
  const leave = wait('stuck', 'made-up');
  await clock.advance(150);
  leave();
  await clock.advance(5000);
  expect(probed).toEqual(['stuck']);
});
