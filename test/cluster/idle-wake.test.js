// Suspending and waking Deployments, with two gateway replicas, Kubernetes' own controllers and running Pods.
import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, test } from 'vitest';
import { fixture } from '../compatibility/releases.js';
import { startCluster } from '../support/cluster/cluster.js';
import { startClusterWorld, stopAll } from '../support/cluster/cluster-world.js';
import {
  addDeployment,
  idleSettings,
  MAY_PATCH,
  NAMESPACE,
  tenants,
} from '../support/cluster/idle-deployments.js';
import { checksum } from '../support/gateway/workload.js';
import { sluiceImage } from '../support/kubelet/images.js';
import { send } from '../support/net/http.js';
import { until } from '../support/processes.js';

const AFTER_MS = 2000;
const WAKE_SECONDS = 15;
const ECHO = `require('http').createServer((request, response) => request.pipe(response)).listen(8080)`;
const VIEW = '/apis/subresources.sluice.dev/v1alpha1/podviews/deployments/proxy';
const KEEP_AWAKE = { 'sluice.dev/keep-awake': 'true' };
let cluster;
let world;
let first;
let second;

beforeAll(async () => {
  cluster = await startCluster(['alice', 'bob'], { images: { app: sluiceImage() } });
  await cluster.apply(tenants());
  const settings = idleSettings({ afterSeconds: AFTER_MS / 1000, wakeSeconds: WAKE_SECONDS });
  world = await startClusterWorld(cluster, settings, MAY_PATCH);
  await world.addGateway({}, MAY_PATCH);
  [first, second] = world.gateways;
});
afterAll(() => stopAll(world, cluster));

const add = (name, { script = ECHO, ...options } = {}) =>
  addDeployment(cluster, name, { container: { command: ['node', '-e', script] }, ...options });
const podsOf = ({ name }) =>
  cluster.kubelet.podsIn(NAMESPACE).filter(({ pod }) => pod.metadata.labels.app === name);
const readyReplicas = async (app) => (await app.read()).status.readyReplicas;
const logsOf = ({ name }, message) =>
  world.gateways
    .flatMap(({ logs }) => logs())
    .filter(({ instance, msg }) => instance === name && msg === message);
const total = async (metric) =>
  (await Promise.all(world.gateways.map((gateway) => gateway.metric(metric)))).reduce((a, b) => a + b);

async function addSuspended(name, options) {
  const app = await add(name, options);
  await app.suspended();
  await until(() => podsOf(app).length === 0);
  return app;
}

describe.concurrent('a Deployment', () => {
  test('with three replicas goes to zero once it is due, and one call brings three back', async ({
    expect,
  }) => {
    const app = await add('three', { replicas: 3, annotations: KEEP_AWAKE });
    await until(async () => (await readyReplicas(app)) === 3);
    await app.patch({ metadata: { annotations: { 'sluice.dev/keep-awake': null } } });
    await sleep(AFTER_MS / 2);
    const calledAt = Date.now();
    expect((await app.call(first)).status).toBe(200);

    const suspendedAt = await app.suspended();
    expect(suspendedAt).toBeGreaterThanOrEqual(calledAt + AFTER_MS);
    await until(() => podsOf(app).length === 0);

    const body = randomBytes(3 << 20);
    const { status, bytes } = await app.call(second, { method: 'POST', body });
    await app.patch({ metadata: { annotations: KEEP_AWAKE } });
    expect([status, checksum(bytes)]).toEqual([200, checksum(body)]);
    await expect.poll(() => readyReplicas(app)).toBe(3);
  });

  test('is woken once by 200 calls at once, and answers them all', async ({ expect }) => {
    // With these no marker falls due during the wake, so every patch that the API server sees is a wake's.
    const patient = idleSettings({ afterSeconds: 3600 });
    const gateways = [await world.addGateway(patient, MAY_PATCH), await world.addGateway(patient, MAY_PATCH)];
    const app = await addSuspended('crowd');
    await app.patch({ metadata: { annotations: KEEP_AWAKE } });
    const bodies = Array.from({ length: 200 }, (_, index) => `call ${index}`);
    const calledAt = Date.now();
    const answers = await Promise.all(
      bodies.map((body, index) => app.call(gateways[index % 2], { method: 'POST', body })),
    );
    expect(answers.map(({ text }) => text)).toEqual(bodies);

    const codes = () =>
      cluster
        .gatewayCalls()
        .filter(({ verb, objectRef }) => verb === 'patch' && objectRef.name === app.name)
        .filter(({ requestReceivedTimestamp }) => Date.parse(requestReceivedTimestamp) >= calledAt)
        .map(({ responseStatus }) => responseStatus.code);
    // One patch wakes, and one gives up the field.
    await expect.poll(() => codes().filter((code) => code !== 409)).toEqual([200, 200]);
    // The conflicts are with the other replica and with the controller's few writes, and not one for each call.
    expect(codes().length).toBeLessThan(20);
  });

  test('that does not wake in time is a 503 that names the cause', async ({ expect }) => {
    const app = await addSuspended('deaf', { script: 'setInterval(() => {}, 1000)' });
    const calledAt = Date.now();
    const answers = await Promise.all([first, second].map((gateway) => app.call(gateway)));
    expect(Date.now() - calledAt).toBeGreaterThanOrEqual(WAKE_SECONDS * 1000);
    for (const { status, headers, json } of answers) {
      expect([status, headers['retry-after']]).toEqual([503, '1']);
      expect(json.message).toMatch(
        /did not wake within 15 s \(wakeSeconds\).*Service "deaf" has no .*endpoint/,
      );
    }
    // The waiting calls were activity, so it was not suspended under them.
    expect(logsOf(app, 'woken')).toHaveLength(1);
  });

  test('that an earlier release suspended is woken to its three replicas', async ({ expect }) => {
    const { metadata, spec } = fixture('v1alpha1-2', 'stored/suspended.json');
    const app = await add('stored', { ...spec, annotations: { ...metadata.annotations, ...KEEP_AWAKE } });
    expect((await app.call(first)).status).toBe(200);
    expect((await app.read()).spec.replicas).toBe(3);
  });

  test('that its owner scaled to zero stays so, and is a 503', async ({ expect }) => {
    const app = await add('stopped', { replicas: 0 });
    await sleep(2 * AFTER_MS);
    for (const gateway of [first, second]) expect((await app.call(gateway)).status).toBe(503);
    expect([(await app.read()).spec.replicas, await app.annotation('suspended')]).toEqual([0, undefined]);
  });

  describe.sequential('stays suspended through', () => {
    let app;
    beforeAll(async () => {
      app = await addSuspended('quiet');
    });
    const list = ({ url }) =>
      send(url, `${VIEW}/api/v1/namespaces/${NAMESPACE}/pods`, { token: cluster.tokens.alice });

    test.for([
      ['a call with no token', 401, (gateway) => app.call(gateway, { token: undefined })],
      [
        'a call without the right',
        403,
        (gateway) => app.call(gateway, { method: 'POST', token: cluster.tokens.bob }),
      ],
      ['a method that the verb lacks', 405, (gateway) => app.call(gateway, { method: 'DELETE' })],
      ['a passive call', 503, (gateway) => app.call(gateway, { headers: { 'Sluice-Passive': 'true' } })],
      ['the index', 200, (gateway) => app.call(gateway, { rest: '' })],
      ['its status', 200, (gateway) => app.call(gateway, { rest: '/status' })],
      ['a list', 200, list],
    ])('%s', async ([_name, status, call], { expect }) => {
      const { generation } = (await app.read()).metadata;
      for (const gateway of [first, second]) expect((await call(gateway)).status).toBe(status);
      // For a write that would follow the answer.
      await sleep(200);
      expect(await app.read()).toMatchObject({ metadata: { generation }, spec: { replicas: 0 } });
    });
  });
});

describe('each suspension and wake', () => {
  test.for([
    ['suspended', 'Suspended', 'no activity for 2 s'],
    ['woken', 'Woken', 'a call of "proxy"'],
  ])('is a log line "%s" and an Event, with the cause', async ([line, reason, cause], { expect }) => {
    const { uid } = (await cluster.mustCall('GET', `/apis/apps/v1/namespaces/${NAMESPACE}/deployments/three`))
      .metadata;
    const selector = `involvedObject.uid=${uid},reason=${reason}`;
    const { items } = await cluster.mustCall(
      'GET',
      `/api/v1/namespaces/${NAMESPACE}/events?fieldSelector=${selector}`,
    );
    expect(items.map(({ message }) => message)).toEqual([cause]);
    expect(logsOf({ name: 'three' }, line)).toMatchObject([{ cause }]);
  });

  test('is counted', async ({ expect }) => {
    const suspensions = () =>
      ['three', 'crowd', 'deaf', 'quiet'].flatMap((name) => logsOf({ name }, 'suspended'));
    await expect.poll(async () => (await total('sluice_suspensions_total')) - suspensions().length).toBe(0);
    // One of the four never came up.
    expect([await total('sluice_wakes_total'), await total('sluice_wake_duration_seconds_count')]).toEqual([
      4, 3,
    ]);
  });
});
