import { afterAll, beforeAll, expect, test } from 'vitest';
import {
  looseCrd,
  startClusterWorld,
  startSluiceCluster,
  stopAll,
} from '../support/cluster/cluster-world.js';
import { grant } from '../support/cluster/rbac.js';
import { follow } from '../support/net/http.js';
import { until } from '../support/processes.js';

const KIND = {
  ...{
    group: 'example.org',
    version: 'v1',
    resource: 'shops',
    namespaced: true,
    selector: { served: 'yes' },
  },
  runtimeNamespace: '{namespace}',
  idle: { afterSeconds: 3600, suspend: { spec: { replicas: 0 } } },
  dataPlane: { endpoints: { status: { fromStatus: true } } },
};
const PODS = '/apis/subresources.sluice.dev/v1alpha1/podviews/shops/proxy/api/v1/namespaces/default/pods';
const shop = (name, labels, namespace = 'default') => ({
  apiVersion: 'example.org/v1',
  kind: 'Shop',
  metadata: { name, namespace, labels },
  spec: { replicas: 1 },
});
let cluster;
let world;
let watchesBefore;

/** How many watches of shops the API server has open. */
async function openWatches() {
  const { text } = await cluster.call('GET', '/metrics');
  const series = text.match(/^apiserver_longrunning_requests\{.*resource="shops".*verb="WATCH".*/gm) ?? [];
  return series.reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
}

const watch = async (query) =>
  world.own(follow(await world.open(`${PODS}?watch=1&${query}`, { token: cluster.tokens.viewer })));
const seenBy = ({ text }) =>
  text
    .split('\n')
    .slice(0, -1)
    .map(JSON.parse)
    .map(({ type, object }) => `${type} ${object.metadata.name}`);

beforeAll(async () => {
  cluster = await startSluiceCluster(['viewer']);
  const crd = looseCrd('example.org', 'v1', 'Shop', 'Namespaced');
  const rules = [{ apiGroups: ['example.org'], resources: ['shops'], verbs: ['get', 'watch'] }];
  await cluster.apply([crd, ...grant('viewer', rules)]);
  await cluster.reaches(crd, 'Established');
  await cluster.apply([shop('first', { served: 'yes', team: 'a' })]);
  watchesBefore = await openWatches();
  world = await startClusterWorld(
    cluster,
    { kinds: [KIND], cacheSeconds: 60, kubernetes: { watch: true } },
    { rbac: { patchEverywhere: true } },
  );
  await until(async () => (await world.gateway.metric('sluice_watch_live', 'resource="shops"')) === 1);
  await until(async () => (await openWatches()) > watchesBefore);
});
afterAll(() => stopAll(world, cluster));

test('decisions, idle and 100 watchers with different selectors share one watch', async () => {
  await Promise.all(Array.from({ length: 100 }, (_, index) => watch(`labelSelector=team=${index}`)));
  await expect.poll(openWatches).toBe(watchesBefore + 1);
});

test('a watcher hears only of served objects in its namespace, as they enter and leave its selection', async () => {
  const watcher = await watch('labelSelector=team=a');
  await cluster.apply([
    shop('unserved', { team: 'a' }),
    shop('elsewhere', { served: 'yes', team: 'a' }, 'kube-public'),
  ]);
  await cluster.apply([shop('second', { served: 'yes', team: 'a' })]);
  await cluster.apply([shop('first', { served: 'yes', team: 'b' })]);
  await expect.poll(() => seenBy(watcher)).toEqual(['ADDED first', 'ADDED second', 'DELETED first']);
});

test('an object that lacks the kind’s label is not served, though the informer has it', async () => {
  await cluster.apply([shop('other', {})]);
  const path = '/apis/subresources.sluice.dev/v1alpha1/namespaces/default/shops/other/status';
  expect((await world.send(path, { token: cluster.tokens.viewer })).status).toBe(404);
});
