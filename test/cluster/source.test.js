import { once } from 'node:events';
import { createServer, request } from 'node:https';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import {
  OTHER_POD_IP,
  POD_IP,
  pod,
  runtimeObject,
  startClusterWorld,
  startSluiceCluster,
  stopAll,
} from '../support/cluster/cluster-world.js';
import { startGateway } from '../support/gateway/gateway.js';
import { instanceWithRuntime, slice, template } from '../support/gateway/manifests.js';
import { expectRefusal } from '../support/gateway/refusals.js';
import { sourceSuite } from '../support/gateway/source-suite.js';
import { certificate } from '../support/net/certificates.js';
import { send } from '../support/net/http.js';
import { startTcp } from '../support/net/tcp.js';
import { findProgram, scratch, write } from '../support/processes.js';

let cluster;
let world;
let proxied;
let watched;
beforeAll(async () => {
  cluster = await startSluiceCluster();
  world = await startClusterWorld(cluster);
  proxied = await startClusterWorld(cluster, { kubernetes: { transport: 'apiserver' } });
  watched = await startClusterWorld(cluster, { kubernetes: { watch: true }, decisionSeconds: 60 });
});
afterAll(() => stopAll(world, proxied, watched, cluster));

const asOwner = (gateway, path) => send(gateway.url, path, { token: cluster.tokens.owner });
const markerOf = async ({ name, namespace }) =>
  (await cluster.get(runtimeObject(name, namespace))).metadata.annotations?.['faros.sh/last-activity'];

describe('direct transport', () => sourceSuite(() => world));
describe('apiserver transport', () => sourceSuite(() => proxied));
describe('with watches', () => sourceSuite(() => watched));

test('1,000 warm requests cost under 20 API calls', async () => {
  const app = await world.add();
  // However long they take, nothing falls due for a refresh.
  const gateway = await world.addGateway({ cacheSeconds: 30 });
  const callsAbout = () =>
    cluster
      .gatewayCalls()
      .filter(({ requestURI }) => new RegExp(`${app.name}\\b|templates/`).test(requestURI));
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

test('the agent’s verbs reach a Pod that is not ready', async () => {
  const app = await world.add({ edit: ({ slice }) => (slice.endpoints[0].conditions = { ready: false }) });
  expect((await world.send(app.at('/components/main/process'))).json.name).toBe(app.name);
});

test('a Pod that is being deleted is used while it still serves', async () => {
  const app = await world.add({
    edit({ slice, objects, namespace }) {
      slice.endpoints[0].conditions = { ready: false, serving: true, terminating: true };
      objects.push(pod(slice.metadata.name, namespace, POD_IP, { nodeName: 'node' }));
    },
  });
  await cluster.kubectl(['delete', 'pod', `${app.name}-0`, '-n', app.namespace, '--wait=false']);
  expect((await world.send(app.at('/api'))).json.name).toBe(app.name);
});

describe('a Service with no ports, and a Template with a port’s number', () => {
  let app;
  beforeAll(async () => {
    const workload = await world.workload({ name: 'portless' });
    const numbered = template('numbered');
    numbered.spec.dataPlane.endpoints.api.port = workload.port;
    await cluster.apply([numbered]);
    const [instance, service, secret, portless] = instanceWithRuntime(
      'portless',
      'sluice-portless',
      [workload],
      { template: 'numbered' },
    );
    const bare = [
      { ...service, spec: { clusterIP: 'None' } },
      { ...portless, ports: [] },
    ];
    await world.apply([instance, secret, ...bare]);
    app = world.path('portless', '/api');
  });

  test('is reached on the direct transport', async () => {
    expect((await world.send(app)).json.name).toBe('portless');
  });

  test('is refused on the apiserver transport, naming the setting', async () => {
    expectRefusal(await proxied.send(app), 409, 'confine', /kubernetes.transport/);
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

describe('activity', () => {
  /** Calls a new instance, and waits for its marker. */
  async function touch(gateway) {
    const app = await world.add();
    const before = Date.now();
    await asOwner(gateway, app.at('/api'));
    await expect.poll(() => markerOf(app)).toMatch(/Z$/);
    return { app, before, first: await markerOf(app) };
  }

  test('is written after one call, a second in the past', async () => {
    const { before, first } = await touch(world.gateway);
    expect(Date.parse(first)).toBeGreaterThanOrEqual(before - 1000);
    expect(Date.parse(first)).toBeLessThanOrEqual(Date.now() - 1000);
  });

  test('that follows closely is held back until shutdown', async () => {
    const gateway = await world.addGateway();
    const { app, first } = await touch(gateway);
    await asOwner(gateway, app.at('/api'));
    expect(await markerOf(app)).toBe(first);
    expect(await gateway.stop()).toBe(0);
    expect(Date.parse(await markerOf(app))).toBeGreaterThan(Date.parse(first));
  });
});

describe('a forged runtimeRef', () => {
  let victim;
  let app;
  let answer;
  beforeAll(async () => {
    victim = await world.add();
    app = await world.add({ status: { runtimeRef: victim.objects[0].status.runtimeRef } });
    answer = await world.send(app.at('/api'));
  });

  test('is served', () => expect(answer.status).toBe(200));

  test('is reported in the index', async () => {
    expect((await world.send(app.at())).json.activity).toMatchObject({
      recorded: false,
      reason: expect.stringMatching(/namespace/),
    });
  });

  test('is never written to', async () => {
    expect(await markerOf(victim)).toBeUndefined();
  });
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
    expectRefusal(
      await asOwner(gateway, app.at('/api')),
      503,
      'contract',
      /does not accept the gateway's credential/,
    );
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
    expectRefusal(
      await asOwner(gateway, app.at('/api')),
      503,
      'contract',
      /does not accept the gateway's credential/,
    );
    write(account, 'token', token);
    await expect.poll(async () => (await asOwner(gateway, app.at('/api'))).status).toBe(200);
  });
});

describe('on kcp', () => {
  const seen = [];
  let kcp;
  let gateway;
  beforeAll(async () => {
    const serving = certificate('kcp', { issuer: cluster.ca, names: ['127.0.0.1'] });
    kcp = createServer(serving, (incoming, outgoing) => {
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
    gateway = await world.addGateway({ kubernetes, runtimeNamespace: '{workspace}-{namespace}' });
    await world.apply(instanceWithRuntime('tenant', 'ws1-default', [await world.workload()]));
  });
  afterAll(async () => {
    await gateway.stop();
    kcp.close();
  });
  const callIn = (workspace) => asOwner(gateway, `/dataplane/clusters/${workspace}/instances/tenant/api`);

  test('callers go to their workspace, Templates to the URL as written, and the rest to the runtime cluster', async () => {
    expect((await callIn('ws1')).status).toBe(200);
    expect(seen).toEqual([
      '/clusters/ws1/apis/infrastructure.faros.sh/v1alpha1/instances/tenant',
      '/clusters/root:provider/apis/infrastructure.faros.sh/v1alpha1/templates/app',
      '/clusters/ws1/apis/authentication.k8s.io/v1/selfsubjectreviews',
    ]);
  });

  test('one workspace cannot claim another’s runtime namespace', async () => {
    expectRefusal(await callIn('ws2'), 409, 'confine', /ws2-default/);
  });

  test('a workspace path in place of its name is a 404', async () => {
    expectRefusal(await callIn('root:ws1'), 404, 'parse', /logical-cluster/);
  });
});

test('a tunnel moves bytes on the direct transport', async () => {
  const app = await world.add({ backends: [await startTcp(world)] });
  const tunnel = await world.openWebSocket(app.at('/portforward'));
  tunnel.send(Buffer.from('ping'));
  await expect.poll(() => tunnel.messages.join()).toBe('ping');
  tunnel.terminate();
});

test('a tunnel on the apiserver transport is refused, naming the setting', async () => {
  const app = await world.add({ backends: [await startTcp(world)] });
  const refusal = { status: 501, text: expect.stringContaining('kubernetes.transport') };
  await expect(proxied.openWebSocket(app.at('/portforward'))).rejects.toMatchObject(refusal);
});

describe('on the apiserver transport', () => {
  test('a gRPC call is refused, naming the setting', async () => {
    const app = await proxied.add();
    const options = {
      version: '2',
      method: 'POST',
      body: '',
      headers: { 'Content-Type': 'application/grpc' },
    };
    expect((await proxied.send(app.at('/proxy/a.B/C'), options)).headers).toMatchObject({
      'grpc-status': '12',
      'grpc-message': expect.stringContaining('kubernetes.transport'),
    });
  });

  test('a port’s appProtocol changes nothing', async () => {
    const app = await proxied.add({ edit: ({ service }) => (service.spec.ports[0].appProtocol = 'grpc') });
    expect((await proxied.send(app.at('/proxy/'))).json.name).toBe(app.name);
  });
});
