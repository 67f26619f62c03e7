import { expect, test, vi } from 'vitest';
import { clock as injected } from '../dist/support/clock.js';
import { clockForTest } from './support/clock.js';

test('timers run in the order in which they are due, each at its own time', async () => {
  const clock = clockForTest();
  const start = clock.now();
  const seen = [];
  const note = (name) => seen.push(`${name} at ${injected.now() - start}`);
  injected.setTimeout(note, 25, 'timeout').unref();
  injected.setInterval(() => note('interval'), 10);
  void injected.sleep(5).then(() => note('sleep'));
  await clock.advance(29);
  expect(seen).toEqual(['sleep at 5', 'interval at 10', 'interval at 20', 'timeout at 25']);
});

test('refresh starts a timer again, unless it was cleared', async () => {
  const clock = clockForTest();
  const run = vi.fn();
  const [kept, cleared] = ['kept', 'cleared'].map((name) => injected.setTimeout(run, 10, name));
  await clock.advance(9);
  injected.clear(cleared);
  for (const timer of [kept, cleared]) timer.refresh();
  await clock.advance(9);
  expect(run).not.toHaveBeenCalled();
  await clock.advance(1);
  expect(run.mock.calls).toEqual([['kept']]);
});

test('a sleep that is aborted rejects, and leaves no timer', async () => {
  const clock = clockForTest();
  const controller = new AbortController();
  const sleeping = injected.sleep(10, { signal: controller.signal });
  controller.abort();
  await expect(sleeping).rejects.toMatchObject({ name: 'AbortError' });
  expect(clock.pending).toBe(0);
});
