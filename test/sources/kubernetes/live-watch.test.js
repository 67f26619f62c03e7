import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { expired } from '../../../dist/contract/collection.js';
import { MissingResource, Outage } from '../../../dist/contract/refusal.js';
import { Informer } from '../../../dist/kube/informer.js';
import { LiveWatch } from '../../../dist/sources/kubernetes/watch/live-watch.js';
import { until } from '../../support/processes.js';

/** A renewal every second. */
const BOUND_MS = 3000;
const never = () => new Promise(() => {});

/** Only the first list is answered. Each watch ends as `end` does. */
function watching(end, { onTestFinished }, { listsAgain = false, listMs = 0 } = {}) {
  let lists = 0;
  const collection = {
    page: async () =>
      lists++ === 0 || listsAgain ? sleep(listMs, { items: [], resourceVersion: '1' }) : never(),
    watch: async (query) => ({
      [Symbol.asyncIterator]: () => ({ next: () => end(query).then(() => ({ done: true })) }),
    }),
  };
  return follow(collection, { onTestFinished });
}

function follow(collection, { onTestFinished }) {
  const log = { info() {}, warn() {} };
  const watch = new LiveWatch(
    new Informer(collection),
    { resource: 'pods' },
    BOUND_MS,
    { convert: (it) => it },
    log,
  );
  onTestFinished(() => watch.close());
  return watch;
}

test.concurrent('a watch that ends on time proves what it has seen', async (context) => {
  const watch = watching(({ timeoutSeconds }) => sleep(timeoutSeconds * 1000 + 10), context);
  const listedAt = await until(() => watch.isLive && watch.confirmedAt);
  await until(() => watch.confirmedAt >= listedAt + 1000);
});

test.concurrent.for([
  ['stays silent', never],
  ['keeps ending early', () => sleep(10)],
  ['has expired', () => Promise.reject(expired())],
])('a watch that %s lapses, and what rested on it is void', async ([, end], context) => {
  const watch = watching(end, context);
  const token = await until(() => watch.token);
  await until(() => !watch.isLive);
  expect([token.isCurrent, watch.lapses]).toEqual([false, 1]);
});

test.concurrent('after a slow list, it is not live until a watch has ended', async (context) => {
  const startedAt = performance.now();
  const listMs = BOUND_MS - 500;
  const watch = watching(({ timeoutSeconds }) => sleep(timeoutSeconds * 1000 + 10), context, { listMs });
  await until(() => watch.isLive);
  expect(watch.confirmedAt).toBeGreaterThan(startedAt + listMs);
});

test.concurrent('after a 410, a new list proves it again', async (context) => {
  const watch = watching(() => Promise.reject(expired()), context, { listsAgain: true });
  const listedAt = await until(() => watch.isLive && watch.confirmedAt);
  await until(() => watch.confirmedAt > listedAt);
});

/** Its watches have an event every 10 ms until they end. `backlog` more are still to be sent. */
function busy(backlog) {
  let sent = 0;
  return {
    page: async () => ({ items: [], resourceVersion: `${sent && sent + backlog}` }),
    async watch({ timeoutSeconds }) {
      const endAt = performance.now() + timeoutSeconds * 1000;
      return (async function* () {
        while (performance.now() < endAt)
          yield await sleep(10, { type: 'MODIFIED', object: { metadata: { resourceVersion: `${++sent}` } } });
      })();
    },
  };
}

test.concurrent('a busy watch that keeps up proves itself', async (context) => {
  const watch = follow(busy(3), context);
  const listedAt = await until(() => watch.isLive && watch.confirmedAt);
  await until(() => watch.confirmedAt >= listedAt + 1000, 10_000);
});

test.concurrent('a busy watch is not started again because its proof has failed', async (context) => {
  const { page, watch } = busy(0);
  const asked = { lists: 0, proofs: 0 };
  const failing = ({ limit }) => {
    asked[limit === 1 ? 'proofs' : 'lists']++;
    return limit === 1 ? Promise.reject(new Outage('resolve', '429')) : page();
  };
  follow({ page: failing, watch }, context);
  await until(() => asked.proofs === 2);
  expect(asked.lists).toBe(1);
});

test.concurrent('a watch with a backlog lapses, though each round ends on time', async (context) => {
  const watch = follow(busy(1e6), context);
  await until(() => watch.lapses === 1, 10_000);
});

test.concurrent('a missing CRD is found out, though an outage came first', async (context) => {
  const failures = [new Outage('resolve', 'down')];
  const page = () => Promise.reject(failures.shift() ?? new MissingResource('resolve', '404'));
  const watch = follow({ page }, context);
  await until(() => watch.isOfMissingResource, 10_000);
});
