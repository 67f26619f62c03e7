import { beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { MissingRight } from '../../../dist/contract/refusal.js';
import { Informers } from '../../../dist/kube/informers.js';
import { Mirror } from '../../../dist/sources/kubernetes/watch/mirror.js';
import { Watches } from '../../../dist/sources/kubernetes/watch/watches.js';
import { clockForTest } from '../../support/clock.js';

const PODS = { resource: { group: '', version: 'v1', resource: 'pods' }, namespaced: true, boundMs: 60_000 };
const MINUTE = 60_000;
const podIn = (namespace) => ({ metadata: { name: 'web', namespace, labels: { served: 'yes' } } });

let clock;
beforeEach(() => {
  clock = clockForTest();
});

/** Each namespace has one Pod. `api.denies` is asked about each list and watch, with undefined for the cluster. */
async function setUp({ denies = (namespace) => !namespace, namespaces, isOnDemand } = {}) {
  const api = { denies, open: new Set(), warnings: [] };
  const informers = new Informers((_resource, namespace) => {
    const authorize = () => {
      if (api.denies(namespace)) throw new MissingRight('resolve', '403');
    };
    return {
      async page() {
        authorize();
        return { items: [podIn(namespace ?? 'a')], resourceVersion: '1' };
      },
      async watch({ timeoutSeconds }, signal) {
        authorize();
        api.open.add(namespace);
        const ended = clock
          .sleep(timeoutSeconds * 1000, { signal })
          .finally(() => api.open.delete(namespace));
        return { [Symbol.asyncIterator]: () => ({ next: () => ended.then(() => ({ done: true })) }) };
      },
    };
  });
  const config = { limits: { watchedMiB: 1 }, kubernetes: { namespaces } };
  const watches = new Watches(informers, config, { info() {}, warn: (_, text) => api.warnings.push(text) });
  onTestFinished(() => watches.close());
  const validities = new WeakMap();
  const mirror = new Mirror(
    watches,
    { ...PODS, isOnDemand, selector: { served: 'yes' }, trim: (it) => it },
    validities,
  );
  informers.start();
  await clock.advance(0);
  /** Gives the validity of the answer, if it is from memory. */
  async function ask(namespace, found = [podIn(namespace)]) {
    const answer = await mirror.all(namespace, 'web', async () => found);
    await clock.advance(0);
    return validities.get(answer);
  }
  return { api, watches, mirror, ask };
}

test('with the right in the whole cluster, one watch serves every namespace', async () => {
  const { api, ask } = await setUp({ denies: () => false });
  for (const namespace of ['a', 'b', 'c']) await ask(namespace);
  expect([...api.open]).toEqual([undefined]);
});

describe('a watch of the whole cluster that is on demand', () => {
  const ON_DEMAND = { denies: () => false, isOnDemand: true };

  test('does not run before a call', async () => {
    const { api, watches } = await setUp(ON_DEMAND);
    expect([api.open.size, watches.hasStarted()]).toEqual([0, true]);
  });

  test('answers the second call', async () => {
    const { ask } = await setUp(ON_DEMAND);
    expect([await ask('a'), await ask('a')]).toEqual([undefined, expect.any(Object)]);
  });

  test('ends two minutes after the last, and keeps nothing', async () => {
    const { api, watches, ask } = await setUp(ON_DEMAND);
    await ask('a');
    await clock.advance(2 * MINUTE);
    expect([api.open.size, watches.bytes, watches.statuses()]).toEqual([0, 0, []]);
  });

  test("gives way to the namespace's own if it is denied", async () => {
    const { api, ask } = await setUp({ isOnDemand: true });
    await ask('a');
    await ask('a');
    expect([...api.open]).toEqual(['a']);
  });
});

test('without it, nothing is watched or warned of before a call', async () => {
  const { api, watches } = await setUp();
  await clock.advance(3 * MINUTE);
  expect([api.open.size, api.warnings, watches.statuses(), watches.hasStarted()]).toEqual([0, [], [], true]);
});

test('the first call in a namespace reads, and the next is answered by its watch', async () => {
  const { ask } = await setUp();
  expect([await ask('a'), await ask('a')]).toEqual([undefined, expect.any(Object)]);
});

test.each([
  ['finds nothing', []],
  ['finds an object that is not served', [{ metadata: { name: 'web', namespace: 'a' } }]],
])('a read that %s starts no watch', async (_name, found) => {
  const { api, ask } = await setUp();
  await ask('a', found);
  expect(api.open.size).toBe(0);
});

test('asking whether a namespace is covered starts no watch', async () => {
  const { api, mirror } = await setUp();
  mirror.covers('a');
  await clock.advance(0);
  expect(api.open.size).toBe(0);
});

test('an unused namespace leaves no watch, copy, series or timer behind', async () => {
  const { api, watches, ask } = await setUp();
  const timers = clock.pending;
  await ask('a');
  const { tokens } = await ask('a');
  await clock.advance(2 * MINUTE);
  expect([api.open.size, watches.bytes, watches.statuses(), clock.pending]).toEqual([0, 0, [], timers]);
  expect(tokens.map(({ isCurrent }) => isCurrent)).toEqual([false, false]);
});

test('calls that ask only when their cached answer is void keep the watch', async () => {
  const { ask } = await setUp();
  await ask('a');
  let cached = await ask('a');
  for (let calls = 0; cached && calls < 12; calls++) {
    await clock.advance(25_000);
    if (cached.tokens.some(({ isCurrent }) => !isCurrent)) cached = await ask('a');
  }
  expect(cached).toBeDefined();
});

test('a namespace that was let go of is watched again at its next call', async () => {
  const { ask } = await setUp();
  await ask('a');
  await clock.advance(2 * MINUTE);
  await ask('a');
  expect(await ask('a')).toBeDefined();
});

test('past 100 namespaces the rest are read, and the log says so once', async () => {
  const { api, ask } = await setUp();
  for (let index = 0; index < 103; index++) await ask(`team-${index}`);
  expect([api.open.size, api.warnings]).toEqual([100, [expect.stringMatching(/too many namespaces/)]]);
});

test('a watch that has long been denied is live within seconds of the binding', async () => {
  const { api, ask } = await setUp({ denies: () => true });
  await ask('a');
  await clock.advance(MINUTE);
  api.denies = (namespace) => !namespace;
  await clock.advance(4000);
  expect(await ask('a')).toBeDefined();
});

test('a namespace that loses its binding loses its copies', async () => {
  const { api, watches, ask } = await setUp();
  await ask('a');
  api.denies = () => true;
  await clock.advance(25_000);
  expect([watches.bytes, await ask('a')]).toEqual([0, undefined]);
});

test('a right in the whole cluster that comes later replaces the watches of namespaces', async () => {
  const { api, mirror, ask } = await setUp();
  await ask('a');
  api.denies = () => false;
  await clock.advance(2000);
  expect([[...api.open], await mirror.all('a', 'web')]).toEqual([[undefined], [podIn('a')]]);
});

test('a reader that comes long after the denial need not wait for the next try', async () => {
  const { watches } = await setUp();
  await clock.advance(5 * MINUTE);
  const watchOf = watches.follow(PODS, () => ({ convert: (it) => it }));
  await clock.advance(0);
  watchOf('a');
  await clock.advance(0);
  expect(watchOf('a').isLive).toBe(true);
});

test('kubernetes.namespaces are the only ones watched, and only once they are used', async () => {
  const { api, ask } = await setUp({ denies: () => false, namespaces: ['a', 'b'] });
  for (const namespace of ['a', 'c']) await ask(namespace);
  expect([...api.open]).toEqual(['a']);
});
