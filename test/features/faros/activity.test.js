import { beforeEach, expect, test, vi } from 'vitest';
import { Outage } from '../../../dist/contract/refusal.js';
import { ActivityWrites } from '../../../dist/core/telemetry/activity-writes.js';
import { Activity } from '../../../dist/features/faros/activity.js';
import { clockForTest } from '../../support/clock.js';

let clock;
let decisions = 0;
const instance = (idleTimeoutSeconds = 0, activity = { marker: {} }) => ({
  ref: { key: 'app' },
  seenAt: ++decisions,
  contract: { idleTimeoutSeconds, runtimeResource: {} },
  activity,
});
let activity;
let annotate;
let warn;
let writes;
const stamps = () =>
  annotate.mock.calls.map(([, annotations]) => Date.parse(annotations['faros.sh/last-activity']) / 1000);

beforeEach(() => {
  clock = clockForTest();
  clock.setWallTime(1000);
  annotate = vi.fn(async () => {});
  warn = vi.fn();
  writes = new ActivityWrites({ warn });
  activity = new Activity({ annotate }, writes);
});

test.each([
  [0, [0, 30, 60]],
  [3600, [0, 30, 60]],
  [40, [0, 10, 20, 30, 40]],
])('with an idle timeout of %i s, a burst of 35 s is stamped at %j', async (idle, expected) => {
  for (let second = 0; second < 35; second++) {
    activity.touch(instance(idle));
    await clock.advance(1000);
  }
  await clock.advance(600_000);
  expect(stamps()).toEqual(expected);
  expect(clock.pending).toBe(0);
  expect(activity.summary(instance(idle)).lastActivity).toBe(new Date(35_000).toISOString());
});

test.each([
  [0, [0, 30]],
  [400, [0, 100]],
  [3600, [0, 300]],
])('with watches and an idle timeout of %i s, two calls are stamped at %j', async (idle, expected) => {
  activity = new Activity({ annotate, watching: {} }, writes);
  for (const wait of [1000, 600_000]) {
    activity.touch(instance(idle));
    await clock.advance(wait);
  }
  expect(stamps()).toEqual(expected);
});

test('a flush writes the last of a burst', async () => {
  activity.touch(instance());
  await clock.advance(5000);
  activity.touch(instance());
  await activity.flush();
  expect(stamps()).toEqual([0, 5]);
});

test('a failed write is retried with backoff, counted and logged', async () => {
  for (let failure = 0; failure < 3; failure++) annotate.mockRejectedValueOnce(new Outage('relay', 'down'));
  activity.touch(instance());
  await clock.advance(600_000);
  expect(stamps()).toEqual([0, 1, 3, 7]);
  expect(writes.counts).toMatchObject({ written: 1, failed: 3 });
  expect(warn).toHaveBeenCalledTimes(3);
});

test('with no marker nothing is written, until there is one', async () => {
  const unmarked = instance(60, { reason: 'status.runtimeRef is not set' });
  activity.touch(unmarked);
  expect(activity.summary(unmarked)).toMatchObject({
    recorded: false,
    idleDeadline: new Date(61_000).toISOString(),
  });
  expect([stamps(), activity.unrecordable]).toEqual([[], 1]);
  activity.touch(instance());
  expect(stamps()).toEqual([0]);
});

test('a connection from before the marker neither hastens writes nor goes unwritten', async () => {
  const [early, late] = [instance(0, { reason: 'none yet' }), instance()];
  for (let turn = 0; turn < 20; turn++) for (const each of [late, early]) activity.touch(each);
  await clock.advance(600_000);
  expect(stamps()).toEqual([0, 30]);
});

test('a marker that can never be written is given up', async () => {
  annotate.mockRejectedValue(new Outage('relay', 'forbidden'));
  activity.touch(instance());
  await clock.advance(86_400_000);
  expect([stamps().length, clock.pending]).toEqual([120, 0]);
});

test('the summary shows a failing write until one succeeds, without what the API server said', async () => {
  annotate.mockRejectedValueOnce(new Outage('relay', 'PATCH /apis: 403 the gateway’s name'));
  const app = instance(0, { marker: { resource: 'apps' } });
  activity.touch(app);
  await clock.advance(0);
  expect(activity.summary(app)).toMatchObject({
    recorded: false,
    reason: 'the marker on apps cannot be written: the Kubernetes API server is unavailable; try again',
  });
  await clock.advance(1000);
  expect(activity.summary(app)).toMatchObject({ recorded: true, reason: undefined });
});
