import { PassThrough } from 'node:stream';
import { beforeEach, expect, onTestFinished, test } from 'vitest';
import { Candidates } from '../../../dist/features/idle/candidates.js';
import { finishConfig } from '../../../dist/gateway/config.js';
import { Informers } from '../../../dist/kube/informers.js';
import { clockForTest } from '../../support/clock.js';
import { exampleKinds } from '../../support/cluster/examples.js';

let clock;
const idle = { afterSeconds: 60, suspend: { spec: { replicas: 0 } } };
const config = finishConfig({ kinds: [{ ...exampleKinds('crossplane')[0], idle }] });
const NAMES = Array.from({ length: 50 }, (_, index) => `app-${index}`);
const app = (name) => ({
  metadata: { name, namespace: 'team', uid: name, resourceVersion: '1' },
  spec: { replicas: 3 },
});
const namesOf = (candidates) => [...candidates].map(({ ref }) => ref.name);
const passTimeout = () => clock.skip(2 * idle.afterSeconds * 1000);

/** One replica's view of the apps. What is written to `events` arrives on its watch. */
async function follow() {
  const events = new PassThrough({ objectMode: true });
  const collection = ({ resource }) => {
    const isApps = resource !== 'templates';
    return {
      page: async () => ({ items: isApps ? NAMES.map(app) : [], resourceVersion: '1' }),
      watch: async () => (isApps ? events : []),
    };
  };
  const informers = new Informers(collection);
  informers.start();
  const candidates = new Candidates(config, informers, {}, console, () => {});
  onTestFinished(() => candidates.close());
  await new Promise(setImmediate);
  return { events, pending: () => [...candidates.collections()][0].candidates };
}

beforeEach(() => {
  clock = clockForTest();
});

test('objects that are not yet due are not offered', async () => {
  expect(namesOf((await follow()).pending())).toEqual([]);
});

test('two replicas take the same due objects in different orders', async () => {
  const replicas = [await follow(), await follow()];
  passTimeout();
  const [first, second] = replicas.map(({ pending }) => namesOf(pending()));
  expect(first.toSorted()).toEqual(NAMES.toSorted());
  expect(second.toSorted()).toEqual(NAMES.toSorted());
  expect(first).not.toEqual(second);
});

test('an object that is deleted before its turn is left out', async () => {
  const { events, pending } = await follow();
  passTimeout();
  const rest = pending();
  rest.next();
  for (const name of NAMES) events.write({ type: 'DELETED', object: app(name) });
  await new Promise(setImmediate);
  expect(namesOf(rest)).toEqual([]);
});
