import { once } from 'node:events';
import { createServer, request } from 'node:https';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { certificate } from '../support/certificates.js';
import {
  OTHER_POD_IP,
  POD_IP,
  pod,
  runtimeObject,
  startClusterWorld,
  startSluiceCluster,
  stopAll,
} from '../support/cluster-world.js';
import { startGateway } from '../support/gateway.js';
import { send } from '../support/http.js';
import { instanceWithRuntime, slice } from '../support/manifests.js';
import { findProgram, scratch, write } from '../support/processes.js';
import { expectRefusal, sourceSuite } from '../support/source-suite.js';
import { startTcp } from '../support/tcp.js';

let cluster;
let world;
let proxied;
beforeAll(async () => {
  cluster = await startSluiceCluster();
  world = await startClusterWorld(cluster);
  proxied = await startClusterWorld(cluster, { kubernetes: { transport: 'apiserver' } });
});
afterAll(() => stopAll(world, proxied, cluster));

const asOwner = (gateway, path) => send(gateway.url, path, { token: cluster.tokens.owner });
const markerOf = async ({ name, namespace }) =>
  (await cluster.get(runtimeObject(name, namespace))).metadata.annotations?.['faros.sh/last-activity'];

describe('direct transport', () => sourceSuite(() => world));
describe('apiserver transport', () => sourceSuite(() => proxied));

test('1,000 warm requests cost under 20 API calls', async () => {
  const app = await world.add();
  const gateway = await world.addGateway();
  const callsAbout = () =>
    cluster
      .gatewayCalls()
      .filter(({ requestURI }) => new RegExp(`${app.name}\\b|templates`).test(requestURI));
  const before = callsAbout().length;
  for (let batch = 0; batch < 50; batch++) {
    const answers = await Promise.all(Array.from({ length: 20 }, () => asOwner(gateway, app.at('/api'))));
    expect(answers.every(({ status }) => status === 200)).toBe(true);
  }
  expect(callsAbout().length - before).toBeGreaterThan(5);
  expect(callsAbout().length - before).toBeLessThan(20);
});

describe('an endpoint that is not a live Pod of the namespace is never dialled', () => {
  const withPod =
    (change) =>
    ({ slice, objects, namespace }) =>
      objects.push(change(slice.metadata.name, namespace));
  test.each([
    ['no targetRef', ({ slice }) => delete slice.endpoints[0].targetRef],
    ['a Pod elsewhere', ({ slice }) => (slice.endpoints[0].targetRef.namespace = 'victim')],
    ['a missing Pod', ({ slice }) => (slice.endpoints[0].targetRef.name = 'gone')],
    ['an earlier Pod of that name', ({ slice }) => (slice.endpoints[0].targetRef.uid = 'old')],
    ['a Pod with another IP', withPod((name, namespace) => pod(name, namespace, OTHER_POD_IP))],
    [
      'a Pod on the host’s network',
      withPod((name, namespace) => pod(name, namespace, POD_IP, { hostNetwork: true })),
    ],
  ])('%s', async (_name, edit) => {
    const app = await world.add({ edit });
    expectRefusal(await world.send(app.at('/api')), 503, 'confine', /live Pod/);
    expect(app.workload.sockets.size).toBe(0);
  });
});

test('a new Pod on the same address does not get the old Pod’s connections', async () => {
  const app = await world.add();
  const gateway = await world.addGateway({ cacheSeconds: 0 });
  for (let turn = 0; turn < 2; turn++) await asOwner(gateway, app.at('/api'));
  await cluster.remove(app.objects[3]);
  await world.apply([slice('successor', app.namespace, app.name, app.workload)]);
  await asOwner(gateway, app.at('/api'));
  const [first, second, third] = app.workload.requests.map(({ socket }) => socket);
  expect([first === second, second === third]).toEqual([true, false]);
});

test('activity is written at once, a second in the past, and again at shutdown', async () => {
  const app = await world.add();
  const gateway = await world.addGateway();
  const before = Date.now();
  await asOwner(gateway, app.at('/api'));
  await expect.poll(() => markerOf(app)).toMatch(/Z$/);
  const first = await markerOf(app);
  expect(Date.parse(first)).toBeGreaterThanOrEqual(before - 1000);
  expect(Date.parse(first)).toBeLessThanOrEqual(Date.now() - 1000);
  await asOwner(gateway, app.at('/api'));
  expect(await markerOf(app)).toBe(first);
  expect(await gateway.stop()).toBe(0);
  expect(Date.parse(await markerOf(app))).toBeGreaterThan(Date.parse(first));
});

test('a forged runtimeRef is served, never written to, and reported', async () => {
  const victim = await world.add();
  const app = await world.add({ status: { runtimeRef: victim.objects[0].status.runtimeRef } });
  expect((await world.send(app.at('/api'))).status).toBe(200);
  expect((await world.send(app.at())).json.activity).toMatchObject({
    recorded: false,
    reason: expect.stringMatching(/namespace/),
  });
  expect(await markerOf(victim)).toBeUndefined();
});

describe('the gateway’s own credential', () => {
  test('is never lent to a caller, even as a client certificate', async () => {
    const app = await world.add();
    const kubeconfig = cluster.kubeconfig(cluster.certificateUser('root', 'system:masters'));
    const gateway = await world.addGateway({ kubernetes: { kubeconfig } });
    expect((await asOwner(gateway, app.at('/api'))).status).toBe(200);
    expect((await send(gateway.url, app.at('/api'), { token: cluster.tokens.nobody })).status).toBe(403);
    expect((await send(gateway.url, app.at('/api'), { token: 'guess' })).status).toBe(401);
  });

  test('is an outage when rejected, and is followed as it rotates', async () => {
    const app = await world.add();
    write(cluster.folder, 'rotating.token', 'expired');
    const gateway = await world.addGateway({
      kubernetes: { kubeconfig: cluster.kubeconfig({ tokenFile: 'rotating.token' }) },
    });
    expectRefusal(await asOwner(gateway, app.at('/api')), 503, 'contract', /unavailable/);
    write(cluster.folder, 'rotating.token', `${cluster.tokens.admin}\n`);
    await expect.poll(async () => (await asOwner(gateway, app.at('/api'))).status).toBe(200);
  });

  test('is the mounted service account in a Pod, followed as the kubelet renews it', async () => {
    const app = await world.add();
    const { settings, token } = world.gateway.chart;
    const account = scratch();
    write(account, 'ca.crt', cluster.ca.cert);
    write(account, 'token', 'expired');
    // In a mount namespace of its own, so that the machine's /var/run is untouched.
    const mount =
      'mount -t tmpfs none /var/run && mkdir -p $1 && ln -s "$0" $1/serviceaccount && shift && exec "$@"';
    const { hostname, port } = new URL(cluster.url);
    const gateway = await startGateway(
      { ...settings, kubernetes: { ...settings.kubernetes, kubeconfig: undefined } },
      {
        launcher: [
          findProgram('unshare'),
          '--mount',
          'sh',
          '-c',
          mount,
          account,
          '/var/run/secrets/kubernetes.io',
        ],
        env: { PATH: process.env.PATH, KUBERNETES_SERVICE_HOST: hostname, KUBERNETES_SERVICE_PORT: port },
      },
    );
    world.own(gateway);
    expectRefusal(await asOwner(gateway, app.at('/api')), 503, 'contract', /unavailable/);
    write(account, 'token', token);
    await expect.poll(async () => (await asOwner(gateway, app.at('/api'))).status).toBe(200);
  });
});

test('on kcp, callers go to their workspace, Templates to the URL as written, and the rest to the runtime cluster', async () => {
  const seen = [];
  const serving = certificate('kcp', { issuer: cluster.ca, names: ['127.0.0.1'] });
  const kcp = createServer(serving, (incoming, outgoing) => {
    seen.push(incoming.url);
    const { method, headers } = incoming;
    const path = incoming.url.replace(/^\/clusters\/[^/]+/, '');
    const upstream = request(
      cluster.url,
      { method, path, headers, ca: cluster.ca.cert, agent: false },
      (answer) => answer.pipe(outgoing.writeHead(answer.statusCode, answer.headers)),
    );
    incoming.pipe(upstream);
  });
  await once(kcp.listen(0, '127.0.0.1'), 'listening');
  const user = { token: cluster.tokens.admin };
  const kubeconfig = cluster.kubeconfig(
    user,
    `https://127.0.0.1:${kcp.address().port}/clusters/root:provider`,
  );
  const kubernetes = { kcp: true, kubeconfig, runtimeKubeconfig: cluster.kubeconfig(user) };
  const gateway = await world.addGateway({ kubernetes, runtimeNamespace: '{workspace}-{namespace}' });
  await world.apply(instanceWithRuntime('tenant', 'ws1-default', [await world.workload()]));

  expect((await asOwner(gateway, '/dataplane/clusters/ws1/instances/tenant/api')).status).toBe(200);
  expect(seen).toEqual([
    '/clusters/ws1/apis/infrastructure.faros.sh/v1alpha1/instances/tenant',
    '/clusters/root:provider/apis/infrastructure.faros.sh/v1alpha1/templates/app',
  ]);
  expectRefusal(
    await asOwner(gateway, '/dataplane/clusters/ws2/instances/tenant/api'),
    409,
    'confine',
    /ws2-default/,
  );
  expectRefusal(
    await asOwner(gateway, '/dataplane/clusters/root:ws1/instances/tenant/api'),
    404,
    'parse',
    /logical-cluster/,
  );
  await gateway.stop();
  kcp.close();
});

test('a tunnel needs the direct transport, and says so', async () => {
  const app = await world.add({ backends: [await startTcp(world)] });
  const tunnel = await world.openWebSocket(app.at('/portforward'));
  tunnel.send(Buffer.from('ping'));
  await expect.poll(() => tunnel.messages.join()).toBe('ping');
  tunnel.terminate();
  const refusal = { status: 501, text: expect.stringContaining('kubernetes.transport') };
  await expect(proxied.openWebSocket(app.at('/portforward'))).rejects.toMatchObject(refusal);
});
