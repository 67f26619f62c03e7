// `kubernetes.watch` and `decisionSeconds`, with watches that are live and with ones that a proxy drops in silence.
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { startApiProxy } from '../support/cluster/api-proxy.js';
import { pathOf } from '../support/cluster/cluster.js';
import {
  POD_IP,
  pod,
  startClusterWorld,
  startSluiceCluster,
  stopAll,
} from '../support/cluster/cluster-world.js';
import { grant } from '../support/cluster/rbac.js';
import { startGateway } from '../support/gateway/gateway.js';
import { GROUP, service, slice, template } from '../support/gateway/manifests.js';
import { openWebSocket, send } from '../support/net/http.js';
import { until } from '../support/processes.js';

/** With this, only a watch can show a change while a test polls. */
const LONG = { cacheSeconds: 30, decisionSeconds: 600, recheckSeconds: 600 };
const SHORT = { cacheSeconds: 3, decisionSeconds: 600 };
const WATCH = { kubernetes: { watch: true } };

// These tests mostly wait.
vi.setConfig({ maxConcurrency: 12 });

let cluster;
let world;
const proxies = [];

beforeAll(async () => {
  cluster = await startSluiceCluster(['tenant']);
  world = await startClusterWorld(cluster, { ...WATCH, ...LONG });
  // What is read before a watch is live is kept for all of cacheSeconds.
  for (const resource of ['instances', 'templates', 'services', 'endpointslices', 'pods'])
    await until(() => world.gateway.metric('sluice_watch_live', `resource="${resource}"`));
});
afterAll(() => stopAll(world, ...proxies, cluster));

const patch = (object, body, rest = '') =>
  cluster.mustCall('PATCH', pathOf(object) + rest, body, 'application/merge-patch+json');
const isReady = async ({ adminUrl }) => (await send(adminUrl, '/readyz')).status === 200;

/** Another replica, with the first one's rights unless it is given a `token`. */
async function addReplica(settings, { server, token = world.gateway.chart.token } = {}) {
  const own = world.gateway.chart.settings;
  const kubernetes = { ...own.kubernetes, kubeconfig: cluster.kubeconfig({ token }, server) };
  const gateway = await startGateway({ ...own, ...settings, kubernetes });
  world.gateways.push(gateway);
  await until(() => isReady(gateway), 30_000);
  return gateway;
}

/** An instance that the tenant may call through a role and a binding of its own. */
async function add(options) {
  const app = await world.add(options);
  const rule = { apiGroups: [GROUP], resourceNames: [app.name] };
  const rules = [
    { ...rule, resources: ['instances'], verbs: ['get'] },
    { ...rule, resources: ['instances/proxy'], verbs: ['create'] },
  ];
  const [role, binding] = grant('tenant', rules, { name: app.name });
  await cluster.apply([role, binding]);
  const token = cluster.tokens.tenant;
  return Object.assign(app, {
    role,
    binding,
    /** The name of the workload that has answered, or the status of the refusal. */
    async call(gateway = world.gateway, as = token) {
      const { status, json } = await send(gateway.url, app.at('/proxy/'), { token: as });
      return status === 200 ? json.name : status;
    },
    openSocket: (gateway) => openWebSocket(gateway.url, app.at('/proxy/'), { token }),
  });
}

const callsAbout = ({ name }) =>
  cluster.gatewayCalls().filter(({ requestURI }) => new RegExp(`\\b${name}\\b`).test(requestURI));
const podOf = ({ objects, namespace }) => pod(objects[3].metadata.name, namespace, POD_IP);

/** Each change, and what a call gets after it. In each, the old workload goes on answering at its address. */
const CHANGES = {
  async 'an instance that has moved to another Service'({ objects: [instance], namespace }) {
    const workload = await world.workload({ name: 'moved' });
    await world.apply([service('next', namespace), slice('next', namespace, 'next', workload)]);
    await patch(instance, { status: { serviceRef: { name: 'next' } } }, '/status');
    return 'moved';
  },
  async 'a Service that has moved to another Pod'({ name, objects, namespace }) {
    await world.apply([slice('next', namespace, name, await world.workload({ name: 'moved' }))]);
    await cluster.remove(objects[3]);
    return 'moved';
  },
  async 'a deleted Pod whose address is reused'(app) {
    await cluster.remove(podOf(app));
    await cluster.apply([pod(`reuses-${app.name}`, 'default', POD_IP)]);
    await patch(app.objects[3], { endpoints: [] });
    return 503;
  },
  async 'a deleted instance'({ objects: [instance] }) {
    await cluster.remove(instance);
    return 404;
  },
};

const REVOCATIONS = {
  'a deleted binding': ({ binding }) => cluster.remove(binding),
  'a subject taken out of a binding': ({ binding }) => patch(binding, { subjects: [] }),
  'a rule taken out of a role': ({ role }) => patch(role, { rules: [] }),
};

describe.concurrent('a live watch shows', () => {
  test.each(
    Object.entries({
      ...CHANGES,
      async 'a deleted Pod that its EndpointSlice still lists'(app) {
        await cluster.remove(podOf(app));
        return 503;
      },
      async 'a Service that has lost its port'({ objects }) {
        await patch(objects[1], { spec: { ports: [{ name: 'other', port: 1 }] } });
        return 409;
      },
    }),
  )('%s', async (_name, change) => {
    const app = await add();
    await until(async () => (await app.call()) === app.name);
    const expected = await change(app);
    await until(async () => (await app.call()) === expected, 10_000);
  });

  test('a changed Template', async () => {
    const own = template('changing');
    await cluster.apply([own]);
    const app = await add({ template: 'changing' });
    await until(async () => (await app.call()) === app.name);
    await patch(own, { spec: { dataPlane: { endpoints: { proxy: { methods: ['POST'] } } } } });
    await until(async () => (await app.call()) === 405, 10_000);
  });
});

test('with live watches, a first call reads only the Secret', async () => {
  const app = await world.add();
  const gateway = await addReplica();
  expect((await send(gateway.url, app.at('/api'), { token: cluster.tokens.owner })).status).toBe(200);
  const reads = callsAbout(app).filter(({ verb }) => verb !== 'patch');
  expect(reads.map(({ objectRef }) => objectRef.resource)).toEqual(['secrets']);
});

test('a caller with no right cannot tell whether an instance exists', async () => {
  const { name } = await world.add();
  const refusalFor = async (name) =>
    (await send(world.gateway.url, world.path(name), { token: cluster.tokens.tenant })).text.replace(
      name,
      '',
    );
  expect(await refusalFor(name)).toBe(await refusalFor('absent'));
});

describe.concurrent('with a long decisionSeconds,', () => {
  let gateway;
  const apps = [];
  const reviews = () => gateway.metric('sluice_cache_misses_total', 'cache="review"');

  beforeAll(async () => {
    for (let count = 0; count < 7; count++) apps.push(await add());
    gateway = await addReplica({ ...SHORT, recheckSeconds: 600 });
    // An answer that follows a change of RBAC closely is not kept.
    await sleep(SHORT.cacheSeconds * 1000 + 500);
  });

  test.each(Object.entries(REVOCATIONS))(
    '%s ends calls within cacheSeconds, and streams before their recheck',
    async (_name, revoke) => {
      const app = apps.pop();
      const socket = await app.openSocket(gateway);
      expect(await app.call(gateway)).toBe(app.name);
      await revoke(app);
      await sleep(SHORT.cacheSeconds * 1000);
      expect(await app.call(gateway)).toBe(403);
      await socket.closed;
    },
  );

  test('a revocation just after another change ends streams', async () => {
    const app = apps.pop();
    const socket = await app.openSocket(gateway);
    await patch(app.binding, { subjects: [...app.binding.subjects, { kind: 'User', name: 'other' }] });
    await sleep(1000);
    await cluster.remove(app.binding);
    expect(await Promise.race([socket.closed.then(() => 'closed'), sleep(10_000, 'open')])).toBe('closed');
  });

  test('a deleted binding is seen, however long the name of its role', async () => {
    const app = apps.pop();
    const [role, binding] = grant('tenant', app.role.rules, { name: app.name.padEnd(1000, 'x') });
    await cluster.apply([role, binding]);
    await cluster.remove(app.binding);
    await sleep(SHORT.cacheSeconds * 1000 + 1000);
    const before = await app.call(gateway);
    await cluster.remove(binding);
    await sleep(SHORT.cacheSeconds * 1000);
    expect([before, await app.call(gateway)]).toEqual([app.name, 403]);
  });

  test('the index shows the replicas of a Service that was missing, within cacheSeconds', async () => {
    const app = await world.add();
    const index = async () => (await send(gateway.url, app.at(''), { token: cluster.tokens.owner })).json;
    await cluster.remove(app.objects[1]);
    await sleep(500);
    const before = await index();
    await cluster.apply([app.objects[1]]);
    await sleep(SHORT.cacheSeconds * 1000);
    expect([before.replicas, (await index()).replicas]).toEqual([undefined, [expect.any(String)]]);
  });

  test.sequential('a right outlasts cacheSeconds, and changes to the rights on other objects', async () => {
    const [app, other] = apps;
    await app.call(gateway);
    const before = await reviews();
    await cluster.remove(other.binding);
    await sleep(SHORT.cacheSeconds * 1000 + 500);
    expect([await app.call(gateway), before > 0, await reviews()]).toEqual([app.name, true, before]);
  });
});

describe('with watches dropped in silence,', () => {
  const changes = Object.entries({
    ...CHANGES,
    'a deleted Pod that was terminating': (app) => cluster.remove(podOf(app)).then(() => 503),
    'a revoked right': (app) => cluster.remove(app.binding).then(() => 403),
  });
  const apps = new Map();
  let gateway;
  let proxy;

  beforeAll(async () => {
    for (const [name] of changes) apps.set(name, await add());
    const { objects } = apps.get('a deleted Pod that was terminating');
    const conditions = { ready: false, serving: true, terminating: true };
    await patch(objects[3], { endpoints: [{ ...objects[3].endpoints[0], conditions }] });
    proxy = await startApiProxy(cluster);
    proxies.push(proxy);
    gateway = await addReplica(SHORT, { server: proxy.url });
    await sleep(SHORT.cacheSeconds * 1000 + 500);
    for (const app of apps.values()) expect(await app.call(gateway)).toBe(app.name);
    proxy.dropsWatches = true;
  });

  test.concurrent.each(changes)('%s is seen within cacheSeconds', async (name, change) => {
    const expected = await change(apps.get(name));
    await sleep(SHORT.cacheSeconds * 1000);
    expect(await apps.get(name).call(gateway)).toBe(expected);
  });

  test('an instance that no watch has shown is served', async () => {
    const app = await add();
    expect(await app.call(gateway, cluster.tokens.owner)).toBe(app.name);
  });

  test('a Service that is mended is seen within a second, though its watch still counts', async () => {
    const app = await add();
    await patch(app.objects[1], { spec: { ports: [{ name: 'other', port: 1 }] } });
    const fresh = await addReplica(LONG, { server: proxy.url });
    expect(await app.call(fresh, cluster.tokens.owner)).toBe(409);
    await patch(app.objects[1], app.objects[1]);
    await sleep(1000);
    expect(await app.call(fresh, cluster.tokens.owner)).toBe(app.name);
  });

  test('the log and the metrics say so', async () => {
    await expect.poll(gateway.logs).toContainEqual(
      expect.objectContaining({
        resource: 'instances',
        msg: 'a watch is not live, so reads take its place',
      }),
    );
    expect(await gateway.metric('sluice_watch_lapses_total', 'resource="instances"')).toBeGreaterThan(0);
  });
});

test('a resource with no CRD is not reported as a watch that is down', async () => {
  const dataPlane = { endpoints: { status: { fromStatus: true } } };
  const kinds = [{ group: 'absent.example', version: 'v1', resource: 'things', dataPlane }];
  const gateway = await addReplica({ kinds }, { token: cluster.tokens.admin });
  const { text } = await send(gateway.adminUrl, '/metrics');
  expect(
    ['instances', 'things'].map((name) => text.includes(`sluice_watch_live{resource="${name}"}`)),
  ).toEqual([true, false]);
});

describe('without the rights to watch,', () => {
  let gateway;
  beforeAll(async () => {
    const { chart } = await world.addGateway({ kubernetes: { watch: false }, decisionSeconds: undefined });
    gateway = await addReplica({}, { token: chart.token });
  });

  test('calls are served by reads', async () => {
    const app = await add();
    expect(await app.call(gateway, cluster.tokens.owner)).toBe(app.name);
  });

  test('the log names the missing right', async () => {
    await expect
      .poll(() => gateway.logs().find(({ resource }) => resource === 'pods')?.error)
      .toMatch(/cannot list resource "pods"/);
  });
});

test('objects past limits.watchedMiB are read, and the watches keep no more', async () => {
  const annotations = { padding: 'x'.repeat(60_000) };
  const padded = Array.from({ length: 20 }, (_, index) => ({
    apiVersion: `${GROUP}/v1alpha1`,
    kind: 'Instance',
    metadata: { name: `padded-${index}`, annotations },
    spec: { template: 'app' },
  }));
  await cluster.apply(padded);
  const gateway = await addReplica({ limits: { watchedMiB: 1 } });
  const statuses = await Promise.all(
    padded.map(
      async ({ metadata }) =>
        (await send(gateway.url, world.path(metadata.name), { token: cluster.tokens.owner })).status,
    ),
  );
  expect(new Set(statuses)).toEqual(new Set([200]));
  expect(await gateway.metric('sluice_watched_bytes')).toBeLessThan(2 ** 20);
});

test('roles past limits.watchedMiB stop their watch, and rights still work', async () => {
  const resourceNames = Array.from({ length: 100 }, (_, index) => `${index}`.padEnd(40, 'x'));
  const rules = [{ apiGroups: [GROUP], resources: ['instances'], verbs: ['get'], resourceNames }];
  await cluster.apply(
    Array.from({ length: 150 }, (_, index) => grant('tenant', rules, { name: `wide-${index}` })[0]),
  );
  const app = await add();
  const gateway = await addReplica({ limits: { watchedMiB: 1 } });
  await expect
    .poll(gateway.logs)
    .toContainEqual(
      expect.objectContaining({ resource: 'clusterroles', error: 'limits.watchedMiB is reached' }),
    );
  expect(await app.call(gateway)).toBe(app.name);
});
