import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { connect } from 'node:net';
import { PassThrough } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { KubeConfig, PortForward } from '@kubernetes/client-node';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { CHART_NAMESPACE } from '../support/cluster/chart.js';
import {
  aggregate,
  startClusterWorld,
  startSluiceCluster,
  stopAll,
} from '../support/cluster/cluster-world.js';
import { grant } from '../support/cluster/rbac.js';
import { RULES, SERVICE_PORTS, template } from '../support/gateway/manifests.js';
import { startTcp } from '../support/net/tcp.js';
import { findProgram, scratch, start, until, write } from '../support/processes.js';

const VIEW = '/apis/subresources.sluice.dev/v1alpha1/podviews/instances/proxy';
const WAYS = ['directly', 'through aggregation'];
const PORT = SERVICE_PORTS.tcp;
const MIB = 1 << 20;
let cluster;
let world;
let echo;
let stalled;

beforeAll(async () => {
  cluster = await startSluiceCluster(['leaver']);
  world = await startClusterWorld(cluster, { aggregation: true, cacheSeconds: 1, recheckSeconds: 1 });
  await aggregate(world);
  const oneVerb = template('database');
  oneVerb.metadata.annotations['sluice.dev/tcp-verbs'] = 'main/db';
  const viewRule = {
    apiGroups: ['subresources.sluice.dev'],
    resources: ['podviews/proxy'],
    verbs: ['get', 'create'],
  };
  await cluster.apply([
    oneVerb,
    ...['owner', 'reader', 'leaver'].flatMap((user) => grant(user, [viewRule], { name: `view-${user}` })),
  ]);
  echo = await addApp();
  stalled = await stallBesideEcho();
});
afterAll(() => stopAll(world, cluster));

const addApp = async (onSocket) =>
  world.add({ template: 'database', backends: [await startTcp(world, onSocket)] });

function kubeconfig(way, user, { chart, url } = world.gateway) {
  const credentials = { token: world.tokens[user] };
  if (way !== 'directly') return cluster.kubeconfig(credentials, cluster.url + VIEW);
  const server = {
    server: url + VIEW,
    'certificate-authority-data': chart.find('Secret').data['ca.crt'],
    'tls-server-name': `${chart.find('APIService').spec.service.name}.${CHART_NAMESPACE}.svc`,
  };
  return write(scratch(), 'config', {
    'current-context': 'view',
    contexts: [{ name: 'view', context: { cluster: 'view', user } }],
    clusters: [{ name: 'view', cluster: server }],
    users: [{ name: user, user: credentials }],
  });
}

/** `kubectl port-forward`, until the test ends. Its `connect` gives a connection to the local port. */
function forward(
  app,
  { way = 'directly', user = 'owner', port = PORT, gateway, env, onEnd = onTestFinished } = {},
) {
  const kubectl = start(findProgram('kubectl'), ['port-forward', app.name, `:${port}`], {
    env: { HOME: scratch(), KUBECONFIG: kubeconfig(way, user, gateway), ...env },
  });
  onEnd(() => kubectl.stop('SIGKILL'));
  const listening = () => kubectl.waitFor(/127\.0\.0\.1:(\d+) ->/);
  return Object.assign(kubectl, {
    listening,
    connect: async () =>
      connect({ host: '127.0.0.1', port: (await listening())[1], allowHalfOpen: true }).on('error', () => {}),
  });
}

const ask = async (kubectl, bytes) => buffer((await kubectl.connect()).end(bytes));

async function openEcho(kubectl) {
  const socket = await kubectl.connect();
  socket.write('a');
  await once(socket, 'data');
  return socket;
}

/** It takes 25 s to be cut, so it begins before the other tests. */
async function stallBesideEcho() {
  let count = 0;
  const app = await addApp((socket) => ++count === 1 && socket.pipe(socket));
  const kubectl = forward(app, { onEnd: (stop) => world.own({ stop }) });
  const other = await openEcho(kubectl);
  (await kubectl.connect()).write(Buffer.alloc(64 * MIB));
  return { app, other };
}

async function expectFailure(kubectl, message) {
  expect([await kubectl.exited, kubectl.stderr.replaceAll('\\"', '"')]).toEqual([
    1,
    expect.stringContaining(message),
  ]);
}

const recordsOf = ({ name }) =>
  world.gateway.records().filter(({ instance, type }) => instance === name && type === 'tunnel');

describe.each(WAYS)('%s,', (way) => {
  test('50 connections at once each get their own bytes back', async () => {
    const kubectl = forward(echo, { way });
    const sockets = await Promise.all(
      Array.from({ length: 50 }, () => openEcho(kubectl).then((socket) => socket.pause())),
    );
    const sent = sockets.map(() => randomBytes(MIB / 2));
    const received = await Promise.all(sockets.map((socket, index) => buffer(socket.end(sent[index]))));
    expect(received.map((bytes, index) => bytes.equals(sent[index]))).toEqual(Array(50).fill(true));
  });

  test('a workload can answer after a half-close', async () => {
    const app = await addApp((socket) => {
      let count = 0;
      socket.on('data', (bytes) => (count += bytes.length)).on('end', () => socket.end(`${count} bytes`));
    });
    expect(String(await ask(forward(app, { way }), Buffer.alloc(8 * MIB)))).toBe(`${8 * MIB} bytes`);
  });

  test('a wrong port ends kubectl with those on offer', async () => {
    const kubectl = forward(echo, { way, port: SERVICE_PORTS.exec });
    await kubectl.connect();
    await expectFailure(kubectl, 'the ports on offer: 5432 (main/db)');
  });

  test('a caller without the right is told which it is', async () => {
    await expectFailure(
      forward(echo, { way, user: 'reader' }),
      'user "reader" cannot create instances/portforward',
    );
  });

  test('revoking the right ends a forward, and one that has no connection', async () => {
    await cluster.apply(grant('leaver', RULES.owner));
    const app = await addApp();
    const [busy, idle] = [forward(app, { way, user: 'leaver' }), forward(app, { way, user: 'leaver' })];
    await Promise.all([openEcho(busy), idle.listening()]);
    await cluster.apply(grant('leaver', RULES.reader));
    await expectFailure(busy, 'user "leaver" cannot create instances/');
    await expectFailure(idle, 'lost connection to pod');
    await until(() => app.workload.sockets.size === 0);
  });

  test('the JavaScript client forwards a connection', async () => {
    const config = new KubeConfig();
    config.loadFromFile(kubeconfig(way, 'owner'));
    const [output, input] = [new PassThrough(), new PassThrough()];
    const socket = await new PortForward(config).portForward(
      'default',
      echo.name,
      [PORT],
      output,
      null,
      input,
    );
    onTestFinished(() => socket.close());
    input.write('hello');
    expect(String((await once(output, 'data'))[0])).toBe('hello');
  });
});

test('a port that two verbs share is refused', async () => {
  const kubectl = forward(await world.add({ backends: [echo.workload] }));
  await kubectl.connect();
  await expectFailure(kubectl, 'the ports on offer: 5432 (portforward), 5432 (main/db)');
});

test('plain SPDY is told what to use', async () => {
  await expectFailure(
    forward(echo, { env: { KUBECTL_PORT_FORWARD_WEBSOCKETS: 'false' } }),
    'plain SPDY is not supported',
  );
});

test('the session and each connection have a record', async () => {
  const app = await addApp();
  const kubectl = forward(app);
  await ask(kubectl, 'hello');
  await kubectl.stop();
  await until(() => recordsOf(app).length === 2);
  expect(recordsOf(app)).toMatchObject([
    { user: 'owner', component: 'main', verb: 'db', outcome: 'completed', bytesIn: 5, bytesOut: 5 },
    { user: 'owner', verb: 'portforward', outcome: 'completed', bytesIn: 0 },
  ]);
});

test('a workload’s reset ends that connection alone', async () => {
  const app = await addApp();
  const kubectl = forward(app);
  const socket = await openEcho(kubectl);
  for (const each of app.workload.sockets) each.resetAndDestroy();
  await once(socket, 'end');
  expect(String(await ask(kubectl, 'hello'))).toBe('hello');
});

test('a connection whose workload does not read is cut, and the others go on', async () => {
  const { app, other } = stalled;
  const [record] = await until(() => recordsOf(app).length > 0 && recordsOf(app));
  expect(record).toMatchObject({ outcome: 'cut', error: expect.stringContaining('stopped reading') });
  other.write('b');
  expect(String((await once(other, 'data'))[0])).toBe('b');
});

test('the apiserver transport says that it cannot forward', async () => {
  const gateway = await world.addGateway({ kubernetes: { transport: 'apiserver' } });
  await expectFailure(forward(echo, { gateway }), 'carries no raw TCP');
});
