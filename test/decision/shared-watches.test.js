import { EventEmitter, on } from 'node:events';
import { setImmediate as turn } from 'node:timers/promises';
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { expired } from '../../dist/contract/collection.js';
import { Refusal } from '../../dist/contract/refusal.js';
import { SharedWatches } from '../../dist/decision/shared-watches.js';

let watches;
let upstreams;
let declared;
beforeEach(() => {
  [watches, upstreams, declared] = [new SharedWatches(true), [], 'first'];
});
afterEach(() => vi.restoreAllMocks());

async function open(signal) {
  const source = new EventEmitter();
  const changes = on(source, 'change', { signal });
  upstreams.push(Object.assign(source, { signal }));
  return (async function* () {
    for await (const [change] of changes) yield change;
  })();
}

function change(version, type, name, more) {
  const event = { type, pod: { name, namespace: 'default', resourceVersion: `${version}`, ...more } };
  upstreams[0].emit('change', { event, version: BigInt(version), declared });
}

/** Resolves once the watch has begun. */
async function watch(query, wanted) {
  const leaving = new AbortController();
  const watcher = {
    signal: leaving.signal,
    seen: [],
    leave: () => leaving.abort(),
    begin: () => Object.assign(watcher, { hasBegun: true }),
    send({ type, pod, metadata }) {
      watcher.hasSent = true;
      watcher.seen.push(`${type} ${pod?.name ?? ''}@${(pod ?? metadata).resourceVersion}`);
    },
    drained: () => new Promise((resolve) => Object.assign(watcher, { resume: resolve })),
  };
  watches
    .serve(
      { collection: 'pods', user: 'alice', query, open, declaredBy: async () => declared, ...wanted },
      watcher,
    )
    .catch((error) => Object.assign(watcher, { error }));
  await vi.waitUntil(() => watcher.hasBegun || watcher.error, { interval: 1, timeout: 10_000 });
  return watcher;
}
const from = (version) => watch({ resourceVersion: `${version}` });
const sees = (watcher, ...events) => expect.poll(() => watcher.seen, { interval: 1 }).toEqual(events);
const hasSeen = (watcher, count) => expect.poll(() => watcher.seen.length, { interval: 1 }).toBe(count);

test('one who joins from a version gets what came after it, once', async () => {
  const first = await from(10);
  for (const version of [11, 12]) change(version, 'MODIFIED', 'a');
  await hasSeen(first, 2);
  const second = await from(11);
  change(13, 'DELETED', 'a');
  await sees(second, 'MODIFIED a@12', 'DELETED a@13');
  expect(upstreams).toHaveLength(1);
});

test('one who is ahead of the watch is not sent what it has already', async () => {
  const [, ahead] = [await from(10), await from(12)];
  for (const version of [11, 12, 13]) change(version, 'MODIFIED', 'a');
  await sees(ahead, 'MODIFIED a@13');
});

test('one who joins with initial events gets each Pod as it is now, and then their end', async () => {
  const first = await watch({ sendInitialEvents: true });
  for (const name of ['a', 'b']) change(5, 'ADDED', name);
  const metadata = { resourceVersion: '6', annotations: {} };
  upstreams[0].emit('change', { event: { type: 'BOOKMARK', metadata }, version: 6n });
  change(7, 'MODIFIED', 'a');
  change(8, 'DELETED', 'b');
  await hasSeen(first, 5);
  await sees(await watch({ sendInitialEvents: true }), 'ADDED a@7', 'BOOKMARK @8');
});

test('many who are turned away together share one new watch', async () => {
  await from(10);
  await Promise.all([from(9), from(9), from(9)]);
  expect(upstreams).toHaveLength(2);
});

test('one whose version has left the backlog gets a watch of its own', async () => {
  const first = await from(10);
  for (const version of [11, 12, 13]) change(version, 'MODIFIED', 'a', { labels: 'x'.repeat(1_000_000) });
  await hasSeen(first, 3);
  await from(10);
  expect(upstreams).toHaveLength(2);
});

test.each([
  ['the Template has changed', {}, () => (declared = 'second')],
  ['a Pod is waking', { idle: { state: 'waking' } }, () => {}],
  ['the Pods are too large to keep', { labels: 'x'.repeat(3_000_000) }, () => {}],
  [
    'the watch has long been silent',
    {},
    () => vi.spyOn(performance, 'now').mockReturnValue(performance.now() + 100_000),
  ],
])('initial events are read afresh if %s', async (_name, pod, then) => {
  const first = await watch({});
  change(5, 'ADDED', 'a', pod);
  await hasSeen(first, 1);
  then();
  await watch({});
  expect(upstreams).toHaveLength(2);
});

test('the source is watched until the last watcher leaves', async () => {
  const [first, second] = [await from(10), await from(10)];
  first.leave();
  change(11, 'ADDED', 'a');
  await sees(second, 'ADDED a@11');
  second.leave();
  expect(upstreams[0].signal.aborted).toBe(true);
});

test('a watcher who does not read holds up no other', async () => {
  const [slow, fast] = [await from(10), await from(10)];
  slow.isBackedUp = true;
  for (const version of [11, 12]) change(version, 'MODIFIED', 'a');
  await hasSeen(fast, 2);
});

test('the source waits while no watcher reads', async () => {
  const slow = Object.assign(await from(10), { isBackedUp: true });
  for (const version of [11, 12]) change(version, 'MODIFIED', 'a');
  await vi.waitUntil(() => slow.resume, { timeout: 10_000 });
  await turn();
  expect(slow.seen).toHaveLength(1);
  Object.assign(slow, { isBackedUp: false }).resume();
  await hasSeen(slow, 2);
});

test('the refusal of the first watcher’s token does not reach another', async () => {
  let refuse;
  const first = watch({}, { open: () => new Promise((_resolve, reject) => (refuse = reject)) });
  const second = watch({});
  await turn().then(turn);
  refuse(new Refusal(401, 'authorize', 'no'));
  expect([(await first).error.code, (await second).error]).toEqual([401, undefined]);
});

test('the expiry of the first watcher’s version does not reach one with a newer', async () => {
  const [old, recent] = [await from(1), await from(10)];
  upstreams[0].emit('error', expired());
  await expect.poll(() => upstreams.length).toBe(2);
  expect([old.error.code, recent.error]).toEqual([410, undefined]);
});

describe('a user with 64 different watches of one collection', () => {
  const selecting = (index, wanted) => watch({ labelSelector: `app=${index}` }, wanted);
  let held;
  beforeEach(async () => {
    held = await Promise.all(Array.from({ length: 64 }, (_, index) => selecting(index)));
  });

  test('is refused another', async () => {
    expect((await selecting(64)).error.code).toBe(429);
  });

  test('is refused one that another user has opened', async () => {
    await selecting(64, { user: 'bob' });
    expect((await selecting(64)).error.code).toBe(429);
  });

  test.each([
    ['may repeat one', 0, {}],
    ['may watch another collection', 64, { collection: 'other' }],
    ['leaves other users theirs', 64, { user: 'bob' }],
  ])('%s', async (_name, index, wanted) => {
    expect((await selecting(index, wanted)).error).toBeUndefined();
  });

  test('gets another once one has ended', async () => {
    held[0].leave();
    await turn();
    expect((await selecting(64)).error).toBeUndefined();
  });
});
