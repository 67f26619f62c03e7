// What a token for one Deployment reaches of real Pods. Its maker may use them all.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startCluster } from '../support/cluster/cluster.js';
import { stopAll } from '../support/cluster/cluster-world.js';
import {
  deployment,
  grantIn,
  NAMESPACE,
  pathOf,
  prepareNamespace,
  readyPods,
  rulesFor,
  startWorkloadsGateway,
  webContainer,
} from '../support/cluster/workloads.js';
import { TOKEN_REQUESTS } from '../support/gateway/tokens.js';
import { busyboxImage } from '../support/kubelet/images.js';
import { mcpForTest } from '../support/mcp.js';
import { openWebSocket, send } from '../support/net/http.js';

const NAMES = ['shop', 'billing', 'remade'];
const listsAll = { apiGroups: ['apps'], resources: ['deployments'], verbs: ['list'] };
const workload = (name) => deployment(name, [webContainer(name)]);
const pods = {};
let cluster;
let gateway;

/** Gives a name under which `cluster.tokens` has it. */
async function holderOf(verbs, name = 'shop') {
  const body = { spec: { resource: 'deployments', namespace: NAMESPACE, name, verbs } };
  const { json } = await send(
    gateway.url,
    TOKEN_REQUESTS,
    gateway.optionsOf('alice', { method: 'POST', body }),
  );
  cluster.tokens[json.status.id] = json.status.token;
  return json.status.id;
}

const namesIn = async (holder, resource) =>
  (await gateway.kubectl(holder, ['get', resource, '-o', 'name'])).stdout.split('\n').filter(Boolean);
const tunnelTo = (holder, port) =>
  openWebSocket(gateway.url, pathOf(`deployments/shop/portforward?ports=${port}`), gateway.optionsOf(holder));

beforeAll(async () => {
  cluster = await startCluster(['alice'], { images: { busybox: busyboxImage() } });
  await prepareNamespace(cluster);
  await cluster.apply([...NAMES.map(workload), ...grantIn('alice', [...rulesFor(), listsAll])]);
  gateway = await startWorkloadsGateway(cluster, { cacheSeconds: 1 });
  for (const name of NAMES) pods[name] = (await readyPods(cluster, name))[0].metadata.name;
});
afterAll(() => stopAll(gateway, cluster));

test('kubectl lists that Deployment and its Pod alone', async () => {
  expect(await namesIn(await holderOf(['log']), 'deployments,pods')).toEqual([
    'deployment.apps/shop',
    `pod/${pods.shop}`,
  ]);
});

test("kubectl gets only that Deployment's events", async () => {
  const names = await namesIn(await holderOf(['log']), 'events');
  expect(new Set(names.map((name) => /^event\/([a-z]+)/.exec(name)[1]))).toEqual(new Set(['shop']));
});

test('kubectl reads its log', async () => {
  expect((await gateway.kubectl(await holderOf(['log']), ['logs', 'deploy/shop'])).stdout).toContain(
    'shop runs in',
  );
});

test("kubectl does not find another Deployment's Pod", async () => {
  expect((await gateway.kubectl(await holderOf(), ['logs', pods.billing])).stderr).toContain('not found');
});

test.each([
  ['exec', ['--', 'id']],
  ['port-forward', [':8080']],
])('kubectl %s is refused for a token that is for log', async (command, args) => {
  expect((await gateway.kubectl(await holderOf(['log']), [command, pods.shop, ...args])).stderr).toContain(
    'this Sluice token is only for log',
  );
});

test('kubectl auth can-i goes by the verbs of the token', async () => {
  const holder = await holderOf(['log']);
  const may = async (...args) => (await gateway.kubectl(holder, ['auth', 'can-i', ...args])).stdout;
  const answers = [
    await may('get', 'pods', '--subresource=log'),
    await may('create', 'pods', '--subresource=exec'),
  ];
  expect(answers).toEqual(['yes\n', 'no\n']);
});

test.each([[9000], [9100]])('loopback port %i needs exec among the verbs', async (port) => {
  (await tunnelTo(await holderOf(['portforward', 'exec']), port)).terminate();
  await expect(tunnelTo(await holderOf(['portforward']), port)).rejects.toThrow(
    'which this Sluice token is not for',
  );
});

test('sluice mcp runs a command in a Pod that has no agent', async () => {
  const env = {
    SLUICE_SERVER: gateway.url,
    SLUICE_TOKEN: cluster.tokens[await holderOf(['exec', 'log'])],
    SLUICE_CA_DATA: btoa(cluster.ca.cert),
    SLUICE_NAMESPACE: NAMESPACE,
  };
  const mcp = await mcpForTest(['shop'], { env });
  expect([await mcp.names(), await mcp.call('run_command', { command: 'seq 99999; exit 3' })]).toMatchObject([
    ['run_command', 'read_log'],
    { head: expect.stringMatching(/^Exit code 3/), body: expect.stringMatching(/\n99999\n$/) },
  ]);
});

test('the view does not show a new Deployment of the same name', async () => {
  const holder = await holderOf(undefined, 'remade');
  await cluster.remove(workload('remade'));
  await cluster.apply([workload('remade')]);
  await expect.poll(() => namesIn('alice', 'deployments')).toContain('deployment.apps/remade');
  await expect.poll(() => namesIn(holder, 'deployments,pods'), { timeout: 10_000 }).toEqual([]);
});
