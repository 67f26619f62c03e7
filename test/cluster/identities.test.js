// Through the aggregated API the gateway gets a name and no token, so it cannot ask whether the token still works.
import { once } from 'node:events';
import { connect } from 'node:net';
import { finished } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { CHART_NAMESPACE } from '../support/cluster/chart.js';
import {
  aggregate,
  startClusterWorld,
  startSluiceCluster,
  stopAll,
} from '../support/cluster/cluster-world.js';
import { binding } from '../support/cluster/rbac.js';
import { SERVICE_PORTS } from '../support/gateway/manifests.js';
import { shellTemplate, VIEW } from '../support/gateway/sessions.js';
import { startTcp } from '../support/net/tcp.js';
import { CLI, findProgram, scratch, start, until } from '../support/processes.js';

const IDENTITY_SECONDS = 20;
let cluster;
let world;
let release;
let app;

beforeAll(async () => {
  cluster = await startSluiceCluster(['alice']);
  const times = { cacheSeconds: 1, recheckSeconds: 1, identitySeconds: IDENTITY_SECONDS };
  world = await startClusterWorld(cluster, { aggregation: true, ...times });
  release = await aggregate(world);
  const shell = shellTemplate();
  // kubectl cannot forward a port that two verbs share.
  shell.metadata.annotations['sluice.dev/tcp-verbs'] = 'portforward';
  await cluster.apply([shell, binding('system:authenticated', `${release}-user`, { subjectKind: 'Group' })]);
  app = await world.addAgent(['sh', '-c', 'n=0; while :; do n=$((n + 1)); echo line $n; sleep 0.5; done'], {
    tcpPort: (await startTcp(world)).port,
    template: 'shell',
  });
});
afterAll(() => stopAll(world, cluster));

const envOf = (token) => ({ HOME: scratch(), KUBECONFIG: cluster.kubeconfig({ token }) });
const kubectl = (token, ...args) =>
  world.own(start(findProgram('kubectl'), ['--server', cluster.url + VIEW, ...args], { env: envOf(token) }));
const sluice = (token, ...args) => world.own(start(process.execPath, [CLI, ...args], { env: envOf(token) }));

async function echoThrough(port) {
  const socket = connect(port, '127.0.0.1').on('error', () => {});
  socket.write('open');
  await once(socket, 'data');
  return socket;
}

/** Each resolves, with its process, once the stream is open. */
const STREAMS = {
  async shell(token) {
    const shell = kubectl(token, 'exec', '-i', app.name, '--', 'sh', '-c', 'echo open; cat');
    return shell.waitFor(/open/).then(() => shell);
  },
  async forward(token) {
    const forward = kubectl(token, 'port-forward', app.name, `:${SERVICE_PORTS.tcp}`);
    await echoThrough((await forward.waitFor(/127\.0\.0\.1:(\d+)/))[1]);
    return forward;
  },
  async log(token) {
    const log = kubectl(token, 'logs', '-f', app.name);
    return log.waitFor(/line/).then(() => log);
  },
  async watch(token) {
    const watch = kubectl(token, 'get', '--raw', '/api/v1/pods?watch=true&resourceVersion=0');
    return watch.waitFor(/ADDED/).then(() => watch);
  },
};

const endOf = (stream) => until(() => stream.child.exitCode !== null, 50_000);

async function account(name) {
  await cluster.kubectl(['create', 'serviceaccount', name]);
  return (await cluster.kubectl(['create', 'token', name])).trim();
}

describe.concurrent('through the API server,', () => {
  test.for(Object.keys(STREAMS))('a deleted ServiceAccount loses its %s', async (name, { expect }) => {
    const stream = await STREAMS[name](await account(name));
    await cluster.kubectl(['delete', 'serviceaccount', name]);
    await endOf(stream);
    await expect.poll(() => stream.stdout + stream.stderr).toContain('ServiceAccount has been deleted');
  });

  test('a ServiceAccount that is made again does not inherit a stream', async ({ expect }) => {
    const stream = await STREAMS.shell(await account('again'));
    // A creation time is in whole seconds.
    await sleep(1000);
    const path = '/api/v1/namespaces/default/serviceaccounts';
    await cluster.mustCall('DELETE', `${path}/again`);
    await cluster.mustCall('POST', path, { metadata: { name: 'again' } });
    await endOf(stream);
    await expect.poll(() => stream.stderr).toContain('ServiceAccount has been deleted');
  });
});

test('on the direct route, a stream ends at the recheck after its token stops working', async () => {
  const token = await account('direct');
  const tls = {
    ca: atob(world.gateway.chart.find('Secret').data['ca.crt']),
    servername: `${release}.${CHART_NAMESPACE}.svc`,
  };
  const log = await world.open(world.path(app.name, '/components/main/log?follow=true'), { token, ...tls });
  await once(log, 'data');
  await cluster.kubectl(['delete', 'serviceaccount', 'direct']);
  await expect(finished(log.resume())).rejects.toThrow('aborted');
});

describe('after identitySeconds,', () => {
  const streams = {};
  let logs;
  let port;
  beforeAll(async () => {
    const token = cluster.tokens.alice;
    logs = sluice(token, 'logs', '-f', app.name);
    await logs.waitFor(/line/);
    [, port] = await sluice(token, 'port-forward', app.name, '0').waitFor(/127\.0\.0\.1:(\d+)/);
    await echoThrough(port);
    streams.account = await STREAMS.shell(await account('kept'));
    for (const [name, open] of Object.entries(STREAMS)) streams[name] = await open(token);
  });

  test.each([...Object.keys(STREAMS), 'account'])('the %s stream ends, and says why', async (name) => {
    const stream = streams[name];
    await endOf(stream);
    await expect
      .poll(() => stream.stdout + stream.stderr)
      .toContain(`at most ${IDENTITY_SECONDS} s (identitySeconds)`);
  });

  test('kubectl logs does not take the end for that of the log', async () => {
    await expect.poll(() => streams.log.child.exitCode).toBe(1);
  });

  test('sluice logs -f goes on, with each line once', async () => {
    const lines = () => logs.stdout.split('\n').slice(0, -1);
    const before = lines().length;
    await until(() => lines().length > before + 2);
    expect(lines()).toEqual(lines().map((_, index) => `line ${index + 1}`));
  });

  test('sluice port-forward takes a new connection', async () => {
    expect((await echoThrough(port)).bytesRead).toBeGreaterThan(0);
  });
});
