import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import {
  POD_IP,
  pod,
  startClusterWorld,
  startSluiceCluster,
  stopAll,
} from '../support/cluster/cluster-world.js';
import { grant } from '../support/cluster/rbac.js';
import { GROUP, RULES } from '../support/gateway/manifests.js';
import { expectRefusal } from '../support/gateway/refusals.js';
import { startKubeletStreams } from '../support/kubelet/streams.js';
import { certificate } from '../support/net/certificates.js';
import { follow, open, openWebSocket, send } from '../support/net/http.js';
import { findProgram, run, runSluice, scratch, start, write } from '../support/processes.js';

const INSTANCES = `/apis/${GROUP}/v1alpha1/instances`;
let cluster;
let world;
let door;

beforeAll(async () => {
  cluster = await startSluiceCluster(['watcher', 'operator']);
  const readPods = { apiGroups: [''], resources: ['pods'], verbs: ['get'] };
  await cluster.apply(grant('watcher', [{ ...RULES.reader[0], verbs: ['get', 'list', 'watch'] }, readPods]));
  world = await startClusterWorld(cluster);
  const { node } = world.own(await startKubeletStreams(POD_IP));
  const streams = ['pods', 'pods/exec', 'pods/portforward'];
  await cluster.apply([
    node,
    pod('plain', 'default', POD_IP, { nodeName: node.metadata.name }),
    ...grant('operator', [{ apiGroups: [''], resources: streams, verbs: ['get', 'create'] }]),
  ]);
  const { cert, key } = certificate('gateway', { issuer: cluster.ca, names: ['127.0.0.1'] });
  const tls = {
    certFile: write(cluster.folder, 'door.crt', cert),
    keyFile: write(cluster.folder, 'door.key', key),
  };
  // The most that could be lent to a caller by mistake.
  const kubeconfig = cluster.kubeconfig({
    ...cluster.certificateUser('root', 'system:masters'),
    token: cluster.tokens.admin,
  });
  door = await world.addGateway({
    frontDoor: true,
    drainSeconds: 20,
    listen: { tls },
    kubernetes: { kubeconfig },
  });
});
afterAll(() => stopAll(world, cluster));

const flagsFor = (user) => ['--kubeconfig', cluster.kubeconfig({ token: cluster.tokens[user] }, door.url)];
const kubectl = (user, ...args) => [
  findProgram('kubectl'),
  [...flagsFor(user), '--cache-dir', scratch(), ...args],
];
const optionsFor = (options) => ({ ca: cluster.ca.cert, token: cluster.tokens.watcher, ...options });
const knock = (path, options) => send(door.url, path, optionsFor(options));

test('kubectl watches instances', async () => {
  const first = await world.add();
  const watch = world.own(start(...kubectl('watcher', 'get', 'instances', '--watch')));
  await watch.waitFor(new RegExp(first.name));
  const second = await world.add();
  await watch.waitFor(new RegExp(second.name));
  expect(watch.stderr).toBe('');
  await watch.stop();
});

test('Sluice-Address does not count at the front door', async () => {
  const headers = { 'Sluice-Address': (await world.add()).at('/proxy') };
  expect((await knock('/version', { headers })).json).toHaveProperty('gitVersion');
});

test('the same kubeconfig calls verbs', async () => {
  const { name } = await world.add();
  expect(JSON.parse((await runSluice(['call', name, 'api', ...flagsFor('watcher')])).stdout).name).toBe(name);
});

describe('callers have their own rights and no more', () => {
  test('the API server sees the caller', async () => {
    const { stdout } = await run(
      ...kubectl('watcher', 'auth', 'whoami', '-o', 'jsonpath={.status.userInfo.username}'),
    );
    expect(stdout).toBe('watcher');
  });

  test.each([
    ['a list', ['watcher', 'get', 'secrets', '-A'], /User "watcher" cannot list/],
    ['a watch', ['nobody', 'get', 'instances', '--watch'], /User "nobody" cannot/],
    ['impersonation', ['watcher', 'get', '--raw', '/api/v1/secrets', '--as', 'admin'], /Forbidden/],
  ])('%s without the right is refused', async (_name, args, cause) => {
    expect((await run(...kubectl(...args))).stderr).toMatch(cause);
  });

  test('a write with the right succeeds', async () => {
    expect(
      (await run(...kubectl('admin', 'create', 'configmap', 'made', '--from-literal', 'a=b'))).code,
    ).toBe(0);
  });

  test.each([
    ['no token', '', 'authenticate', /bearer/],
    ['an unknown token', 'guess', 'authorize', /token/],
  ])('%s is a 401', async (_name, token, step, cause) => {
    expectRefusal(await knock('/version', { token }), 401, step, cause);
  });

  test('forged headers do not change who is calling', async () => {
    const forged = { Connection: 'Authorization', 'X-Remote-User': 'admin' };
    expect((await knock('/api/v1/secrets', { headers: forged })).json.message).toMatch(/User "watcher"/);
  });
});

test('the API is also served under the workspace’s path', async () => {
  const answer = await knock(`/clusters/default${INSTANCES}?labelSelector=a%3Db`);
  expect([answer.json.kind, answer.json.items, typeof answer.headers['x-request-id']]).toEqual([
    'InstanceList',
    [],
    'string',
  ]);
});

test.each([
  ['another workspace', `/clusters/other${INSTANCES}`, 'GET', 404, 'parse', /workspace/],
  ['a dot segment', '/api/../metrics', 'GET', 400, 'parse', /segment/],
  ['a broken escape', '/api/%zz', 'GET', 400, 'parse', /cannot be passed on/],
  ['an unknown method', '/api', 'PROPFIND', 400, 'method', /method/],
  ['a path outside the API', '/debug/pprof', 'GET', 404, 'parse', /no such address/],
])('%s is not passed on', async (_name, path, method, ...refusal) => {
  expectRefusal(await knock(path, { method }), ...refusal);
});

describe.each([
  ['WebSocket', 'true', 'GET'],
  ['SPDY', 'false', 'POST'],
])('an ordinary Pod, over %s', (_name, useWebSockets, method) => {
  const env = {
    ...process.env,
    KUBECTL_REMOTE_COMMAND_WEBSOCKETS: useWebSockets,
    KUBECTL_PORT_FORWARD_WEBSOCKETS: useWebSockets,
  };
  const exec = (user) =>
    run(...kubectl(user, 'exec', '-i', 'plain', '--', 'sh', '-c', 'cat; exit 3'), { env, input: 'typed' });
  const expectRecord = (subresource) => {
    const target = `/api/v1/namespaces/default/pods/plain/${subresource}`;
    const record = { user: 'operator', type: 'upgrade', method, status: 101, target };
    return expect.poll(door.logs).toContainEqual(expect.objectContaining(record));
  };

  test('takes kubectl exec, with stdin and an exit code', async () => {
    expect(await exec('operator')).toMatchObject({ stdout: 'typed', code: 3 });
    await expectRecord('exec');
  });

  test('takes kubectl port-forward', async () => {
    const { port } = await world.workload({ name: 'plain' });
    const forward = world.own(start(...kubectl('operator', 'port-forward', 'plain', `:${port}`), { env }));
    const [address] = await forward.waitFor(/127\.0\.0\.1:\d+/);
    expect((await send(`http://${address}`, '/')).json.name).toBe('plain');
    await forward.stop();
    await expectRecord('portforward');
  });

  test('refuses a caller without the right, though the gateway has it', async () => {
    expect((await exec('watcher')).stderr).toMatch(/User "watcher" cannot \w+ resource "pods\/exec"/);
  });
});

// Last, because it stops the gateway.
describe('a quiet watch, beside a quiet command', () => {
  let response;
  let watch;
  beforeAll(async () => {
    await openWebSocket(
      door.url,
      '/api/v1/namespaces/default/pods/plain/exec?command=cat&stdin=1&stdout=1&stderr=1',
      optionsFor({ token: cluster.tokens.operator, protocols: ['v5.channel.k8s.io'] }),
    );
    response = await open(
      door.url,
      `${INSTANCES}?watch=true&resourceVersion=0&labelSelector=none`,
      optionsFor(),
    );
    watch = follow(response);
  });

  test('gets its head before any event', () => expect(response.statusCode).toBe(200));

  test('is cut by a shutdown, which ends cleanly', async () => {
    expect([await door.stop('SIGTERM'), await watch.ending, watch.text, door.stderr]).toEqual([
      0,
      'cut',
      '',
      '',
    ]);
    expect(
      door
        .logs()
        .slice(-2)
        .sort((a, b) => a.type.localeCompare(b.type)),
    ).toMatchObject([
      { user: 'watcher', type: 'frontdoor', outcome: 'cut' },
      { user: 'operator', type: 'upgrade', outcome: 'cut' },
    ]);
  });
});
