import { setImmediate as turn } from 'node:timers/promises';
import { beforeEach, describe, expect, test, vi } from 'vitest';
import { expired } from '../../../dist/contract/collection.js';
import { Refusal } from '../../../dist/contract/refusal.js';
import { clockForTest } from '../../support/clock.js';
import { FeedWorld, refOf } from '../../support/gateway/feeds.js';

let clock;
let world;
beforeEach(() => {
  clock = clockForTest();
  world = new FeedWorld();
});

const sees = (watcher, ...events) => expect.poll(() => watcher.seen, { interval: 1 }).toEqual(events);
const hasSeen = (watcher, count) => expect.poll(() => watcher.seen.length, { interval: 1 }).toBe(count);
const large = (megabytes) => ({ padding: 'x'.repeat(megabytes * 1_000_000) });
const changeTimes = (count, more) => Array.from({ length: count }, () => world.change('a', {}, more));

test('one who joins from a version gets what came after it, once', async () => {
  const first = await world.from(10);
  changeTimes(2);
  await hasSeen(first, 2);
  const second = await world.from(11);
  world.change('a');
  await sees(second, 'MODIFIED a@12', 'DELETED a@13');
  expect(world.upstreams).toHaveLength(1);
});

test('one who is ahead of the watch is not sent what it has already', async () => {
  const [, ahead] = [await world.from(10), await world.from(12)];
  changeTimes(3);
  await sees(ahead, 'MODIFIED a@13');
});

test('one who joins with initial events gets each Pod as it is now, and then their end', async () => {
  for (const name of ['a', 'b']) world.change(name, {});
  const first = await world.watch({ sendInitialEvents: true });
  world.change('a', {});
  world.change('b');
  await hasSeen(first, 5);
  await sees(await world.watch({ sendInitialEvents: true }), 'ADDED a@13', 'BOOKMARK @14');
});

test('one who joins is shown each Pod by the Template as it is now', async () => {
  world.change('a', {});
  await hasSeen(await world.watch({}), 1);
  world.declared = 'second';
  const late = await world.watch({});
  await expect.poll(() => late.events[0]?.pod.declared).toBe('second');
});

test('many who are turned away together share one new watch', async () => {
  await world.from(10);
  await Promise.all([world.from(9), world.from(9), world.from(9)]);
  expect(world.upstreams).toHaveLength(2);
});

test('one whose version has left the history gets a watch of its own', async () => {
  const first = await world.from(10);
  changeTimes(3, large(1));
  await hasSeen(first, 3);
  await world.from(10);
  expect(world.upstreams).toHaveLength(2);
});

test.each([
  ['the Pods are too large to keep', large(5), () => {}],
  ['the watch has long been silent', {}, () => clock.skip(100_000)],
])('initial events are read afresh if %s', async (_name, pod, then) => {
  const first = await world.watch({});
  world.change('a', {}, pod);
  await hasSeen(first, 1);
  then();
  await world.watch({});
  expect(world.upstreams).toHaveLength(2);
});

test('the source is watched until the last watcher leaves', async () => {
  const [first, second] = [await world.from(10), await world.from(10)];
  first.leave();
  world.change('a', {});
  await sees(second, 'ADDED a@11');
  second.leave();
  await turn();
  expect(world.upstreams[0].signal.aborted).toBe(true);
});

test('a watcher who does not read holds up no other', async () => {
  const [slow, fast] = [await world.from(10), await world.from(10)];
  slow.isBackedUp = true;
  changeTimes(2);
  await hasSeen(fast, 2);
});

test('the source waits while no watcher reads', async () => {
  const slow = Object.assign(await world.from(10), { isBackedUp: true });
  changeTimes(2);
  await vi.waitUntil(() => slow.resume, { timeout: 10_000 });
  await turn();
  expect(slow.seen).toHaveLength(1);
  Object.assign(slow, { isBackedUp: false }).resume();
  await hasSeen(slow, 2);
});

test('the refusal of the first watcher’s token does not reach another', async () => {
  let refuse;
  const first = world.watch({}, { open: () => new Promise((_resolve, reject) => (refuse = reject)) });
  const second = world.watch({});
  await turn().then(turn);
  refuse(new Refusal(401, 'authorize', 'no'));
  expect([(await first).error.code, (await second).error]).toEqual([401, undefined]);
});

test('the expiry of the first watcher’s version does not reach one with a newer', async () => {
  const [old, recent] = [await world.from(1), await world.from(10)];
  world.upstreams[0].emit('error', expired());
  await expect.poll(() => world.upstreams.length).toBe(2);
  expect([old.error.code, recent.error]).toEqual([410, undefined]);
});

describe('watchers with different selectors', () => {
  test('need two watches, however many they are', async () => {
    await Promise.all(Array.from({ length: 200 }, (_, index) => world.from(10, `app=${index}`)));
    expect(world.upstreams.map(({ labelSelector }) => labelSelector)).toEqual(['app=0', '']);
  });

  test('see a Pod come into their selection, change and leave it', async () => {
    world.change('a', { app: 'x' });
    const [, watcher] = [await world.from(11, 'app=x'), await world.from(11, 'app=y')];
    for (const app of ['y', 'y', 'z', 'z']) world.change('a', { app });
    world.change('b', { app: 'y' });
    await sees(watcher, 'ADDED a@12', 'MODIFIED a@13', 'DELETED a@14', 'ADDED b@16');
  });

  test('miss nothing when the objects outgrow the shared state', async () => {
    world.change('a', { app: 'y' });
    const [, watcher] = [await world.from(11, 'app=x'), await world.from(11, 'app=y')];
    world.change('big', {}, large(5));
    world.change('a', { app: 'z' });
    await sees(watcher, 'DELETED a@13');
  });

  test('need no right to list', async () => {
    await world.from(10, 'app=x');
    const open = (query, ...rest) =>
      query.labelSelector
        ? world.open(refOf('team'), query, ...rest)
        : Promise.reject(new Refusal(403, 'authorize', 'no'));
    expect((await world.from(10, 'app=y', { open })).error).toBeUndefined();
  });
});

describe('a user with 64 different watches of one collection', () => {
  // Each is older than any before it.
  const older = (index, wanted) => world.from(1000 - index, '', wanted);
  let held;
  beforeEach(async () => {
    held = await Promise.all(Array.from({ length: 64 }, (_, index) => older(index)));
  });

  test('is refused another', async () => {
    expect((await older(64)).error.code).toBe(429);
  });

  test('is refused one that another user has opened', async () => {
    await older(64, { user: 'bob' });
    expect((await older(64)).error.code).toBe(429);
  });

  test.each([
    ['may repeat one', 0, {}],
    ['may watch another collection', 64, { ref: refOf('other') }],
    ['leaves other users theirs', 64, { user: 'bob' }],
  ])('%s', async (_name, index, wanted) => {
    expect((await older(index, wanted)).error).toBeUndefined();
  });

  test('gets another once one has ended', async () => {
    held[0].leave();
    await turn();
    expect((await older(64)).error).toBeUndefined();
  });
});
