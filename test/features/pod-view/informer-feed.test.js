import { setImmediate as turn } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseLabelSelector } from '../../../dist/contract/selectors.js';
import { InformerFeed } from '../../../dist/features/pod-view/watch/informer-feed.js';
import { FeedWorld, refOf } from '../../support/gateway/feeds.js';

/** A world in which an informer of all namespaces feeds the watchers. */
function informed(freeBytes = 2 ** 24, parts = {}) {
  const world = new FeedWorld();
  const feed = new InformerFeed({}, refOf(undefined), {
    ...world,
    room: { freeBytes },
    queueRoom: { freeBytes: 2 ** 23 },
    ...parts,
  });
  const relist = () => {
    feed.onListStart();
    for (const object of world.objectsAt(world.version).values()) feed.onEvent({ type: 'ADDED', object });
    feed.onListEnd(`${world.version}`);
    feed.onWatch();
  };
  relist();
  return { world, feed, relist, change: (...args) => feed.onEvent(world.change(...args)) };
}
const sees = (watcher, ...events) => expect.poll(() => watcher.seen, { interval: 1 }).toEqual(events);

test('watchers open no watch of their own, whatever they select', async () => {
  const { world } = informed();
  await Promise.all([world.from(10), world.from(10, 'app=x'), world.watch({ sendInitialEvents: true })]);
  expect(world.upstreams).toEqual([]);
});

test.each([
  ['namespace', {}, refOf('team')],
  ['name', { fieldSelector: 'metadata.name=mine' }, refOf(undefined, 'mine')],
])('a watcher with a right to one %s hears of no other, old or new', async (_name, query, ref) => {
  const { world, change } = informed();
  change('old', {}, { namespace: 'other' });
  await turn();
  const watcher = await world.watch(query, { ref });
  change('new', {}, { namespace: 'other' });
  change('mine', {});
  await sees(watcher, 'ADDED mine@13');
});

test('a watcher misses nothing when the informer fails', async () => {
  const { world, feed } = informed();
  const watcher = await world.from(10);
  feed.onFailure();
  world.change('a', {});
  await sees(watcher, 'ADDED a@11');
});

test('a watcher misses nothing in a burst that is too large to queue', async () => {
  const { world, change } = informed();
  const watcher = await world.from(10);
  for (const name of 'abcd') change(name, {}, { padding: 'x'.repeat(3_000_000) });
  await sees(watcher, 'ADDED a@11', 'ADDED b@12', 'ADDED c@13', 'ADDED d@14');
});

test('a watcher misses nothing when the queue overflows at a bookmark', async () => {
  const { world, feed, change } = informed();
  change('a', {}, { padding: 'x'.repeat(5_000_000) });
  feed.onEvent({ type: 'BOOKMARK', object: { metadata: { resourceVersion: '11' } } });
  await sees(await world.from(10), 'ADDED a@11');
});

test('a Pod whose Template cannot be read ends the watch of no other namespace', async () => {
  const show = async ([{ summary }]) =>
    summary.name === 'a' ? Promise.reject(new Error('down')) : [summary];
  const { world, change } = informed(2 ** 24, { show });
  const [, other] = [await world.from(10), await world.from(10, '', { ref: refOf('other') })];
  change('a', {});
  change('b', {}, { namespace: 'other' });
  await sees(other, 'ADDED b@12');
});

test('an object that is nested too deeply to write out is still shown', async () => {
  const { world, change } = informed();
  const watcher = await world.from(10);
  change('a', {}, { padding: JSON.parse(`${'['.repeat(9000)}${']'.repeat(9000)}`) });
  await sees(watcher, 'ADDED a@11');
});

test('through any changes and lists, and in any room, each watcher ends with just what it selects', async () => {
  const selector = fc.constantFrom('', 'app=x', 'app!=x', 'app in (x,y)');
  const step = fc.oneof(
    {
      weight: 6,
      arbitrary: fc.record({ name: fc.constantFrom(...'abc'), app: fc.constantFrom('x', 'y', 'z', '') }),
    },
    { weight: 3, arbitrary: fc.record({ selector, back: fc.option(fc.nat(3)) }) },
    fc.constantFrom('relist', 'turn'),
  );
  const property = fc.asyncProperty(
    fc.array(step, { size: 'medium' }),
    fc.constantFrom(0, 3000, 2 ** 24),
    async (steps, room) => {
      const { world, relist, change } = informed(room);
      const selected = (version, selector) =>
        [...world.objectsAt(version).values()]
          .filter(({ metadata }) => parseLabelSelector(selector)(metadata.labels))
          .map(({ metadata }) => [metadata.name, metadata.resourceVersion]);
      const watchers = [];
      for (const step of steps) {
        if (step === 'relist') relist();
        else if (step === 'turn') await turn();
        else if (step.app) change(step.name, { app: step.app });
        else if (step.name) world.objectsAt(world.version).has(`team/${step.name}`) && change(step.name);
        else {
          const from = step.back === null ? undefined : world.version - step.back;
          const watching = world.watch({ labelSelector: step.selector, resourceVersion: from?.toString() });
          watchers.push({ ...step, watching, known: from ? selected(from, step.selector) : [] });
        }
      }
      for (const { selector, watching, known } of watchers) {
        const { events } = await watching;
        const replay = () => {
          const pods = new Map(known);
          for (const { type, pod } of events) {
            if (pods.has(pod.name) === (type === 'ADDED')) return `${type} ${pod.name} is out of place`;
            if (type === 'DELETED') pods.delete(pod.name);
            else pods.set(pod.name, pod.resourceVersion);
          }
          return pods;
        };
        await expect
          .poll(replay, { interval: 1, timeout: 2000 })
          .toEqual(new Map(selected(world.version, selector)));
      }
    },
  );
  await fc.assert(property, { seed: 20_261_231, numRuns: 100, endOnFailure: true });
});
