import { afterAll, beforeAll, expect, test } from 'vitest';
import { certificate } from '../support/certificates.js';
import { startClusterWorld, startSluiceCluster, stopAll } from '../support/cluster-world.js';
import { follow, open, send } from '../support/http.js';
import { GROUP, RULES } from '../support/manifests.js';
import { findProgram, run, runSluice, scratch, start, write } from '../support/processes.js';
import { grant } from '../support/rbac.js';
import { expectRefusal } from '../support/source-suite.js';

const INSTANCES = `/apis/${GROUP}/v1alpha1/instances`;
let cluster;
let world;
let door;

beforeAll(async () => {
  cluster = await startSluiceCluster(['watcher']);
  await cluster.apply(grant('watcher', [{ ...RULES.reader[0], verbs: ['get', 'list', 'watch'] }]));
  world = await startClusterWorld(cluster);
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

test('one kubeconfig watches instances and calls their verbs', async () => {
  const first = await world.add();
  const watch = world.own(start(...kubectl('watcher', 'get', 'instances', '--watch')));
  await watch.waitFor(new RegExp(first.name));
  const second = await world.add();
  await watch.waitFor(new RegExp(second.name));
  expect(watch.stderr).toBe('');
  await watch.stop();
  expect(
    JSON.parse((await runSluice(['call', second.name, 'api', ...flagsFor('watcher')])).stdout).name,
  ).toBe(second.name);
});

test('callers have their own rights and no more', async () => {
  expect(
    (await run(...kubectl('watcher', 'auth', 'whoami', '-o', 'jsonpath={.status.userInfo.username}'))).stdout,
  ).toBe('watcher');
  expect((await run(...kubectl('watcher', 'get', 'secrets', '-A'))).stderr).toMatch(
    /User "watcher" cannot list/,
  );
  expect((await run(...kubectl('nobody', 'get', 'instances', '--watch'))).stderr).toMatch(
    /User "nobody" cannot/,
  );
  expect(
    (await run(...kubectl('watcher', 'get', '--raw', '/api/v1/secrets', '--as', 'admin'))).stderr,
  ).toMatch(/Forbidden/);
  expect((await run(...kubectl('admin', 'create', 'configmap', 'made', '--from-literal', 'a=b'))).code).toBe(
    0,
  );

  expectRefusal(await knock('/version', { token: '' }), 401, 'authenticate', /bearer/);
  expectRefusal(await knock('/version', { token: 'guess' }), 401, 'authorize', /token/);
  const forged = { Connection: 'Authorization', 'X-Remote-User': 'admin' };
  expect((await knock('/api/v1/secrets', { headers: forged })).json.message).toMatch(/User "watcher"/);
});

test('only the Kubernetes API of the one workspace is passed on', async () => {
  const answer = await knock(`/clusters/default${INSTANCES}?labelSelector=a%3Db`);
  expect([answer.json.kind, answer.json.items, typeof answer.headers['x-request-id']]).toEqual([
    'InstanceList',
    [],
    'string',
  ]);
  expectRefusal(await knock(`/clusters/other${INSTANCES}`), 404, 'parse', /workspace/);
  expectRefusal(await knock('/api/../metrics'), 400, 'parse', /segment/);
  expectRefusal(await knock('/api/%zz'), 400, 'parse', /cannot be passed on/);
  expectRefusal(await knock('/api', { method: 'PROPFIND' }), 400, 'method', /method/);
  expectRefusal(await knock('/debug/pprof'), 404, 'parse', /no such address/);
});

test('a quiet watch gets its head at once, and does not hold up a shutdown', async () => {
  const response = await open(
    door.url,
    `${INSTANCES}?watch=true&resourceVersion=0&labelSelector=none`,
    optionsFor(),
  );
  const watch = follow(response);
  expect(response.statusCode).toBe(200);
  expect([await door.stop('SIGTERM'), await watch.ending, watch.text, door.stderr]).toEqual([
    0,
    'cut',
    '',
    '',
  ]);
  expect(door.logs().at(-1)).toMatchObject({ user: 'watcher', type: 'frontdoor', outcome: 'cut' });
});
