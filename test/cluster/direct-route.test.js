// The direct route, with a real API server and two replicas. The API server leads to one, and `publicUrl` to both in turn.
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, symlinkSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { dirname, join } from 'node:path';
import { pipeline, Readable } from 'node:stream';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import {
  aggregate,
  startClusterWorld,
  startSluiceCluster,
  stopAll,
} from '../support/cluster/cluster-world.js';
import { binding, grant } from '../support/cluster/rbac.js';
import { startGateway } from '../support/gateway/gateway.js';
import { RULES, SERVICE_PORTS } from '../support/gateway/manifests.js';
import { shellTemplate } from '../support/gateway/sessions.js';
import { startTcp } from '../support/net/tcp.js';
import { CLI, findProgram, freePort, run, scratch, start, write } from '../support/processes.js';

const MIB = 1 << 20;
const TOKEN_REQUEST = 'create /apis/subresources.sluice.dev/v1alpha1/tokenrequests';
let cluster;
let world;
let replicas;
let address;
let app;

/** What a Service of the type LoadBalancer does. */
async function startBalancer(port) {
  const sockets = new Set();
  let turn = 0;
  const server = createServer({ allowHalfOpen: true }, (socket) => {
    sockets.add(socket);
    const onward = connect({ port: replicas[turn++ % 2].port, host: '127.0.0.1', allowHalfOpen: true });
    pipeline(socket, onward, socket, () => {});
  });
  const open = () => once(server.listen(port, '127.0.0.1'), 'listening');
  await open();
  const stop = () => {
    server.close();
    for (const socket of sockets) socket.destroy();
  };
  return { open, stop };
}

beforeAll(async () => {
  cluster = await startSluiceCluster();
  const port = await freePort();
  // The chart's certificate is not for this address.
  const values = { publicUrl: `https://127.0.0.1:${port}` };
  world = await startClusterWorld(
    cluster,
    { aggregation: true, cacheSeconds: 1, records: { reads: true } },
    { values },
  );
  world.gateways.push(await startGateway(world.gateway.chart.settings));
  replicas = world.gateways;
  address = world.own(await startBalancer(port));
  const release = await aggregate(world);

  const shell = shellTemplate();
  // kubectl cannot forward a port that two verbs share.
  shell.metadata.annotations['sluice.dev/tcp-verbs'] = 'portforward';
  const ownCalls = {
    apiGroups: ['subresources.sluice.dev'],
    resources: ['instances', 'instances/log'],
    verbs: ['get'],
  };
  await cluster.apply([
    shell,
    ...['user', 'caller'].map((role) =>
      binding('developers', `${release}-${role}`, { subjectKind: 'Group' }),
    ),
    ...grant('old-timer', [...RULES.reader, ownCalls]),
    ...grant('support', [{ apiGroups: [''], resources: ['users', 'groups'], verbs: ['impersonate'] }]),
  ]);
  app = await world.addAgent(['sh', '-c', 'while :; do echo tick; sleep 0.2; done'], {
    tcpPort: (await startTcp(world)).port,
    template: 'shell',
  });
});
afterAll(() => stopAll(world, cluster));

/** A machine with kubectl and sluice on its PATH. */
function machine(more) {
  const home = scratch();
  symlinkSync(CLI, join(home, 'sluice'));
  const env = { HOME: home, PATH: `${home}:${dirname(process.execPath)}`, ...more };
  return {
    env,
    sluice: (...args) => run('sluice', args, { env }),
    kubectl: (args, input) => run(findProgram('kubectl'), args, { env, input, cwd: scratch() }),
    startKubectl(...args) {
      const program = start(findProgram('kubectl'), args, { env, cwd: scratch() });
      onTestFinished(() => program.stop('SIGKILL'));
      return program;
    },
  };
}

/** Someone who has only a client certificate. */
const userNamed = (name, group = 'developers', more = {}) =>
  machine({ KUBECONFIG: cluster.kubeconfig({ ...cluster.certificateUser(name, group), ...more }) });

async function withDirectContext(user) {
  expect(await user.sluice('kubeconfig', '--save')).toMatchObject({ code: 0, stderr: '' });
  await user.kubectl(['config', 'use-context', 'sluice']);
  return user;
}

/** All that the API server has been asked by that user, from its audit log. The gateway's reviews are its own. */
function callsOf(name) {
  const events = readFileSync(join(cluster.folder, 'audit.log'), 'utf8')
    .split('\n')
    .slice(0, -1)
    .map(JSON.parse);
  return events
    .filter(({ user }) => user.username === name)
    .map(({ verb, requestURI }) => `${verb} ${requestURI}`);
}

async function echoThrough(port, mebibytes) {
  const [sent, received] = [createHash('sha1'), createHash('sha1')];
  const block = randomBytes(MIB);
  const socket = connect({ host: '127.0.0.1', port, allowHalfOpen: true });
  for (let count = 0; count < mebibytes; count++) sent.update(block);
  Readable.from(Array(mebibytes).fill(block)).pipe(socket);
  for await (const chunk of socket) received.update(chunk);
  return [sent.digest('hex'), received.digest('hex')];
}

test('with only a client certificate, kubectl logs -f, exec and a 200 MiB port-forward cost the API server one token request', async () => {
  const { kubectl, startKubectl } = await withDirectContext(userNamed('dana'));

  await startKubectl('logs', '-f', '--tail=0', app.name).waitFor(/tick\ntick\n/);
  expect(await kubectl(['exec', '-i', app.name, '--', 'tr', 'a-z', 'A-Z'], 'hello')).toEqual({
    code: 0,
    stdout: 'HELLO',
    stderr: '',
  });
  const [, port] = await startKubectl('port-forward', app.name, `:${SERVICE_PORTS.tcp}`).waitFor(
    /127\.0\.0\.1:(\d+)/,
  );
  const [sent, received] = await echoThrough(port, 200);

  expect(received).toBe(sent);
  expect(callsOf('dana')).toEqual([TOKEN_REQUEST]);
  expect(
    replicas.map((each) => each.records().some(({ user, tokenId }) => user === 'dana' && tokenId)),
  ).toEqual([true, true]);
});

test('sluice logs, exec and list cost the API server one token request', async () => {
  const { sluice } = userNamed('erik');
  for (const args of [['logs', app.name], ['exec', app.name, '--', 'true'], ['list']])
    expect(await sluice(...args)).toMatchObject({ code: 0, stderr: '' });
  expect(callsOf('erik')).toEqual([TOKEN_REQUEST]);
});

test('with the address closed, the sluice command still works', async () => {
  const { sluice } = await withDirectContext(userNamed('fay'));
  address.stop();
  onTestFinished(address.open);
  expect(await sluice('exec', app.name, '--', 'echo', 'hello')).toEqual({
    code: 0,
    stdout: 'hello\n',
    stderr: expect.stringMatching(/^warning: the direct route cannot be used.*\n$/),
  });
});

test('a caller who may not ask for a token uses the API server, with no warning', async () => {
  expect(await userNamed('old-timer', 'others').sluice('describe', app.name)).toEqual({
    code: 0,
    stdout: expect.stringMatching(/Route: +apiserver/),
    stderr: '',
  });
});

test('a context with "as" goes direct as that user', async () => {
  const { sluice } = userNamed('support', 'others', { as: 'gus', 'as-groups': ['developers'] });
  expect((await sluice('describe', app.name)).stdout).toMatch(/Route: +direct/);
  await expect
    .poll(() =>
      replicas.flatMap((each) => each.records()).some(({ user, tokenId }) => user === 'gus' && tokenId),
    )
    .toBe(true);
});

test('the API server is not sent a Sluice token', async () => {
  const { sluice } = userNamed('hana');
  const token = (await sluice('token', app.name)).stdout.trim();
  expect((await sluice('logs', app.name, '--token', token)).stderr).toMatch(
    /needs the gateway's own address/,
  );
  expect(cluster.apiServer.stderr).not.toContain('invalid bearer token');
});

describe('with nothing but the kubeconfig of a token for log', () => {
  async function jobOf(maker) {
    const { stdout, stderr } = await maker.sluice('token', app.name, '--verbs', 'log', '-o', 'kubeconfig');
    return {
      ...machine({ KUBECONFIG: write(scratch(), 'config', stdout) }),
      id: stderr.trim().split(' ').at(-1),
    };
  }
  let job;
  beforeAll(async () => {
    job = await jobOf(userNamed('ida'));
  });

  test.each([
    ['get pods', () => ['get', 'pods', '-o', 'name'], /^pod\/app-1\n$/],
    ['logs', () => ['logs', app.name], /^tick\n/],
  ])('kubectl %s works', async (_name, args, output) => {
    expect(await job.kubectl(args())).toEqual({ code: 0, stdout: expect.stringMatching(output), stderr: '' });
  });

  test('kubectl exec is refused', async () => {
    expect((await job.kubectl(['exec', app.name, '--', 'true'])).stderr).toContain('only for log');
  });

  test('kubectl logs -f ends when the token is revoked', async () => {
    const maker = userNamed('jo');
    const { id, startKubectl } = await jobOf(maker);
    const logs = startKubectl('logs', '-f', app.name);
    await logs.waitFor(/tick/);
    expect(await maker.sluice('token', '--revoke', id)).toMatchObject({ code: 0 });
    await logs.exited;
  });
});
