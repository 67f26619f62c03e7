import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import {
  looseCrd,
  POD_IP,
  pod,
  startClusterWorld,
  startSluiceCluster,
  stopAll,
} from '../support/cluster/cluster-world.js';
import { exampleKinds } from '../support/cluster/examples.js';
import { grant } from '../support/cluster/rbac.js';
import { instance, RULES, template } from '../support/gateway/manifests.js';
import { expectRefusal } from '../support/gateway/refusals.js';
import { shellTemplate } from '../support/gateway/sessions.js';
import { follow, open, openWebSocket, send } from '../support/net/http.js';
import { until } from '../support/processes.js';

const view = (resource) => `/apis/subresources.sluice.dev/v1alpha1/podviews/${resource}/proxy/api/v1`;
const PODS = `${view('instances')}/pods`;
const VIEWING = [
  { apiGroups: ['*'], resources: ['instances', 'templategroupinstances'], verbs: ['list', 'watch'] },
];
let cluster;
let world;

beforeAll(async () => {
  cluster = await startSluiceCluster(['viewer', 'colleague']);
  await cluster.apply([
    looseCrd('tenantoperator.stakater.com', 'v1alpha1', 'TemplateGroupInstance', 'Cluster'),
    ...['viewer', 'colleague'].flatMap((user) => grant(user, VIEWING)),
  ]);
  world = await startClusterWorld(cluster, { kinds: exampleKinds('stakater'), cacheSeconds: 60 });
});
afterAll(() => stopAll(world, cluster));

const as = (user) => ({ token: cluster.tokens[user] });
/** Those of all Instances that the API server has opened for the gateway. */
const apiWatches = () =>
  cluster
    .gatewayCalls()
    .filter(({ verb, stage }) => verb === 'watch' && stage === 'ResponseStarted')
    .filter(({ objectRef, requestURI }) => objectRef.resource === 'instances' && !/=none/.test(requestURI))
    .length;
const versionOf = async (path) => (await world.send(path, as('viewer'))).json.metadata.resourceVersion;
const watch = async (user, path, version) =>
  world.own(follow(await world.open(`${path}?watch=1&resourceVersion=${version}`, as(user))));
const eventsIn = ({ text }) => text.split('\n').slice(0, -1).map(JSON.parse);

describe('watches of the Pod view', () => {
  test.each([
    ['from a version', 'resumed', () => versionOf(PODS)],
    ['with initial events', 'initial', () => 0],
  ])('%s share one watch of the API server, across users', async (_name, name, findVersion) => {
    const version = await findVersion();
    const watchers = [await watch('viewer', PODS, version)];
    // So that this user's right is cached.
    (await world.open(`${PODS}?watch=1&labelSelector=none&resourceVersion=0`, as('colleague'))).destroy();
    await cluster.apply([instance(name, 'none')]);
    await expect.poll(() => watchers[0].text).toContain(name);
    const before = await until(apiWatches);
    for (let count = 0; count < 20; count++) watchers.push(await watch('colleague', PODS, version));
    await cluster.remove(instance(name, 'none'));
    for (const watcher of watchers) await expect.poll(() => watcher.text).toMatch(/ADDED[\s\S]*DELETED/);
    expect(apiWatches()).toBe(before);
  });

  test('are not joined by a caller with no right to watch', async () => {
    const version = await versionOf(PODS);
    await watch('viewer', PODS, version);
    expect((await world.send(`${PODS}?watch=1&resourceVersion=${version}`, as('reader'))).status).toBe(403);
  });

  test('that are shared each show the namespace that was asked for', async () => {
    const version = await versionOf(PODS);
    const inNamespace = (name) => watch('viewer', `${view('instances')}/namespaces/${name}/pods`, version);
    const watchers = [await inNamespace('a'), await inNamespace('b')];
    await cluster.apply([instance('everywhere', 'none')]);
    await expect
      .poll(() => watchers.map((each) => eventsIn(each)[0]?.object.metadata.namespace))
      .toEqual(['a', 'b']);
  });

  test('of members miss nothing when resumed from any event', async () => {
    const path = `${view('templategroupinstances')}/pods`;
    const group = {
      apiVersion: 'tenantoperator.stakater.com/v1alpha1',
      kind: 'TemplateGroupInstance',
      metadata: { name: 'group' },
    };
    const first = await watch('viewer', path, await versionOf(path));
    await cluster.apply([{ ...group, status: { deployedNamespaces: { a: {}, b: {} } } }]);
    await expect.poll(() => eventsIn(first).length).toBe(2);
    const version = eventsIn(first)[0].object.metadata.resourceVersion;
    const shared = await watch('viewer', path, version);
    await expect.poll(() => shared.text).toContain('"namespace":"b"');
    const query = `?watch=1&labelSelector=!other&resourceVersion=${version}`;
    const alone = world.own(follow(await world.open(path + query, as('viewer'))));
    await expect.poll(() => alone.text).toContain('"namespace":"b"');
  });

  test('give the API server’s error', async () => {
    const query = '?watch=1&sendInitialEvents=true&resourceVersion=999999999';
    expect((await world.send(PODS + query, as('viewer'))).text).toContain('Too large resource version');
  });
});

describe('an app that answers 401', () => {
  async function readsAfter401(name, annotations) {
    const declared = template(name);
    Object.assign(declared.metadata.annotations, annotations);
    await cluster.apply([declared]);
    const app = await world.add({ template: name });
    app.workload.handle = (_request, response) => response.writeHead(401).end();
    const call = () => world.send(app.at('/api'), { headers: { 'Sluice-Passive': 'true' } });
    const misses = () =>
      Promise.all(
        ['secret', 'service', 'endpointslices', 'pod'].map((cache) =>
          world.gateway.metric('sluice_cache_misses_total', `cache="${cache}"`),
        ),
      );
    await call();
    const before = await misses();
    // Nothing is read again before it is a second old.
    await sleep(1100);
    expect((await call()).status).toBe(401);
    return (await misses()).map((count, index) => count - before[index]);
  }

  test('has only its Secret read again', async () => {
    expect(await readsAfter401('with-token')).toEqual([1, 0, 0, 0]);
  });

  test('has nothing read again on a tokenless verb', async () => {
    expect(await readsAfter401('tokenless', { 'sluice.dev/tokenless-verbs': 'api' })).toEqual([0, 0, 0, 0]);
  });
});

describe('the tokens of one user', () => {
  const account = {
    apiVersion: 'v1',
    kind: 'ServiceAccount',
    metadata: { name: 'robot', namespace: 'default' },
  };
  async function newToken() {
    const path = '/api/v1/namespaces/default/serviceaccounts/robot/token';
    return (await cluster.mustCall('POST', path, { spec: {} })).status.token;
  }
  let app;
  let url;
  beforeAll(async () => {
    const [role, binding] = grant('robot', RULES.owner);
    binding.subjects = [{ kind: 'ServiceAccount', ...account.metadata }];
    await cluster.apply([account, role, binding, shellTemplate()]);
    app = await world.add({ template: 'shell' });
    ({ url } = await world.addGateway({ limits: { perCaller: 2, execsPerCaller: 1 } }));
  });

  test('share its limit of shells, and leave others theirs', async () => {
    const other = await world.add({ template: 'shell' });
    const protocols = ['v5.channel.k8s.io'];
    const shell = (on, token) =>
      openWebSocket(url, on.at('/components/main/exec?command=sh'), { token, protocols });
    const first = await shell(app, await newToken());
    await expect(shell(other, await newToken())).rejects.toThrow(/1 exec calls at once for one caller/);
    (await shell(other, cluster.tokens.owner)).close();
    first.close();
    await first.closed;
  });

  test('share its limit of open calls', async () => {
    await expect.poll(() => world.gateways.at(-1).metric('sluice_open_requests')).toBe(0);
    for (const _ of [1, 2]) world.own(follow(await open(url, app.at('/log'), { token: await newToken() })));
    expectRefusal(
      await send(url, app.at('/api'), { token: await newToken() }),
      429,
      'limit',
      /for one caller/,
    );
  });
});

test('a namespace where the gateway has no rights is named', async () => {
  const [served, other] = [await world.add(), await world.add()];
  const { url } = await world.addGateway({}, { rbac: { namespaces: [served.namespace] } });
  const cause = `lacks a right on services in namespace "${other.namespace}"`;
  expectRefusal(await send(url, other.at('/api'), as('owner')), 503, 'confine', cause);
});

test('an object of over 8 MiB keeps no watch from being live', async () => {
  const { namespace } = await world.add();
  // Each of these takes one byte in etcd, and six in JSON.
  const large = (name) =>
    pod(name, namespace, POD_IP, {
      containers: [{ name: 'main', image: 'none', args: ['<'.repeat(1_450_000)] }],
    });
  const create = (name) => cluster.mustCall('POST', `/api/v1/namespaces/${namespace}/pods`, large(name));
  expect(JSON.stringify(await create('listed')).replaceAll('<', '\\u003c').length).toBeGreaterThan(8 << 20);
  const gateway = await world.addGateway({ kubernetes: { watch: true } });
  await expect
    .poll(() => gateway.metric('sluice_watch_live', 'resource="pods"'), { timeout: 40_000 })
    .toBe(1);
  const before = await gateway.metric('sluice_watched_bytes');
  await create('watched');
  await expect.poll(() => gateway.metric('sluice_watched_bytes')).toBeGreaterThan(before);
});
