// Two replicas with the chart's rights, behind a real API server.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { CHART_NAMESPACE } from '../support/cluster/chart.js';
import {
  aggregate,
  startClusterWorld,
  startSluiceCluster,
  stopAll,
} from '../support/cluster/cluster-world.js';
import { binding } from '../support/cluster/rbac.js';
import { startGateway } from '../support/gateway/gateway.js';
import { instance } from '../support/gateway/manifests.js';
import { NAVIGATION, previewSettings, previewTemplate, visit } from '../support/gateway/previews.js';
import { TOKEN_REQUESTS } from '../support/gateway/tokens.js';
import { follow, open, send } from '../support/net/http.js';
import { scratch, until, write } from '../support/processes.js';

const LEASES = `/apis/coordination.k8s.io/v1/namespaces/${CHART_NAMESPACE}/leases`;
const SOON = { timeout: 15_000 };
const ANY_CERTIFICATE = { rejectUnauthorized: false };
let cluster;
let world;
let first;
let second;
let app;

async function addReplica(more) {
  world.gateways.push(await startGateway({ ...world.gateway.chart.settings, ...more }));
  return world.gateways.at(-1);
}

/** Through the API server, which takes a moment to heed a new binding. */
async function tokenOf(user, spec = {}) {
  const options = { method: 'POST', body: { spec }, token: cluster.tokens[user], ca: cluster.ca.cert };
  const status = await until(async () => {
    const answer = await send(cluster.url, TOKEN_REQUESTS, options);
    return answer.status === 201 && answer.json.status;
  });
  cluster.tokens[status.id] = status.token;
  return status;
}

const call = (gateway, path, { token }, options) =>
  send(gateway.url, path, { token, ...ANY_CERTIFICATE, ...options });
const statusAt = async (gateway, token, path = app.at('/proxy/')) =>
  (await call(gateway, path, token)).status;
const revoke = (gateway, { id }, user = 'owner') =>
  call(gateway, `${TOKEN_REQUESTS}/${id}`, { token: cluster.tokens[user] }, { method: 'DELETE' });

async function followLog(gateway, { token }, at = app) {
  const response = await open(gateway.url, at.at('/log'), { token, ...ANY_CERTIFICATE });
  expect(response.statusCode).toBe(200);
  return follow(response);
}

beforeAll(async () => {
  cluster = await startSluiceCluster(['leaver', 'blocked', 'busy']);
  await cluster.apply([previewTemplate()]);
  const block = { file: write(scratch(), 'block.yaml', '') };
  const settings = {
    aggregation: true,
    cacheSeconds: 3,
    recheckSeconds: 0.5,
    frontDoor: true,
    previews: previewSettings(),
  };
  world = await startClusterWorld(cluster, { ...settings, kubernetes: { watch: true } });
  const release = await aggregate(world);
  await cluster.apply([
    binding('system:authenticated', `${release}-caller`, { subjectKind: 'Group' }),
    ...['leaver', 'blocked', 'busy', 'system:serviceaccount:default:robot'].map((user) =>
      binding(user, 'owner'),
    ),
  ]);
  first = world.gateway;
  second = Object.assign(await addReplica({ block }), { block });
  app = await world.add();
  await until(async () => (await statusAt(second, await tokenOf('busy'))) === 200);
});
afterAll(() => stopAll(world, cluster));

test('a token that the API server has signed in for works on both replicas', async () => {
  const token = await tokenOf('owner', { name: app.name, verbs: ['proxy'] });
  expect([await statusAt(first, token), await statusAt(second, token)]).toEqual([200, 200]);
});

test('a token cannot use the front door', async () => {
  expect((await call(first, '/api', await tokenOf('owner'))).json.message).toContain(
    'cannot use the front door',
  );
});

test('the API server itself does not take a token', async () => {
  const { token } = await tokenOf('owner');
  expect((await send(cluster.url, '/api', { token, ca: cluster.ca.cert })).status).toBe(401);
});

test('a bad Sluice token costs no API call', async () => {
  const refusedByApiServer = () => first.metric('sluice_api_calls_total', 'code="401"');
  await statusAt(first, { token: 'sluice_bad' });
  const afterOwn = await refusedByApiServer();
  await statusAt(first, { token: 'other_bad' });
  expect([afterOwn, await refusedByApiServer()]).toEqual([0, 1]);
});

test('a token is refused for a new object of the same name', async () => {
  const shop = await world.add();
  const token = await tokenOf('owner', { name: shop.name });
  await cluster.remove(shop.objects[0]);
  await cluster.apply([instance(shop.name, shop.namespace)]);
  await expect
    .poll(async () => (await call(second, shop.at(''), token)).json.message, SOON)
    .toContain('an earlier');
});

describe.concurrent('a token ends, with its stream,', () => {
  async function expectEnd(expect, user, spec, end, status) {
    const own = await world.add();
    const token = await tokenOf(user, { name: own.name, verbs: ['log', 'status'], ...spec });
    const stream = await followLog(second, token, own);
    await end(token);
    expect(await stream.ending).toBe('cut');
    await expect.poll(() => statusAt(second, token, own.at('/status')), SOON).toBe(status);
  }

  test("when its maker's binding goes", ({ expect }) =>
    expectEnd(expect, 'leaver', {}, () => cluster.remove(binding('leaver', 'owner')), 403));

  test('when its maker is blocked', ({ expect }) =>
    expectEnd(expect, 'blocked', {}, () => write('/', second.block.file, 'users: [blocked]'), 403));

  test('when it expires', ({ expect }) =>
    expectEnd(expect, 'owner', { expirationSeconds: 8 }, () => {}, 401));

  test("when its maker's ServiceAccount is deleted and made again", async ({ expect }) => {
    const kubectl = (verb) => cluster.kubectl([verb, 'serviceaccount', 'robot']);
    await kubectl('create');
    cluster.tokens.robot = (await cluster.kubectl(['create', 'token', 'robot'])).trim();
    await expectEnd(expect, 'robot', {}, () => kubectl('delete').then(() => kubectl('create')), 401);
  });
});

describe('revocation', () => {
  test('a token that is revoked on one replica ends on the other, with its stream', async () => {
    const token = await tokenOf('owner');
    const stream = await followLog(second, token);
    await revoke(first, token);
    expect([await stream.ending, await statusAt(second, token)]).toEqual(['cut', 401]);
  });

  test('ends a stream on a replica that watches nothing', async () => {
    const [reading, token] = [await addReplica({ cacheSeconds: 0 }), await tokenOf('owner')];
    const stream = await followLog(reading, token);
    await revoke(first, token);
    expect(await stream.ending).toBe('cut');
    await reading.stop();
  });

  test('works through the API server', async () => {
    const token = await tokenOf('owner');
    await revoke(cluster, token);
    await expect.poll(() => statusAt(second, token), SOON).toBe(401);
  });

  test('holds on a replica that starts later', async () => {
    const [revoked, kept] = [await tokenOf('owner'), await tokenOf('owner')];
    await revoke(first, revoked);
    const later = await addReplica();
    expect([await statusAt(later, revoked), await statusAt(later, kept)]).toEqual([401, 200]);
    await later.stop();
  });

  test('loses none of many that are made on both replicas at once', async () => {
    const tokens = await Promise.all(Array.from({ length: 12 }, () => tokenOf('busy')));
    await Promise.all(tokens.map((token, index) => revoke(index % 2 ? first : second, token, 'busy')));
    await expect
      .poll(() => Promise.all(tokens.map((token) => statusAt(first, token))), SOON)
      .toEqual(Array(12).fill(401));
  });

  test('deletes a Lease that has expired, and keeps the others', async () => {
    const names = async () =>
      (await cluster.mustCall('GET', LEASES)).items.map(({ metadata }) => metadata.name);
    const before = await names();
    const own = {
      labels: { 'sluice.dev/revoked': 'true' },
      annotations: { 'sluice.dev/revoked': '{"a":[1,2]}' },
    };
    await cluster.mustCall('POST', LEASES, { metadata: { name: 'sluice-revoked-z', ...own } });
    await cluster.mustCall('POST', LEASES, { metadata: { name: 'z-other' } });
    const malformed = { name: 'sluice-revoked-y', labels: own.labels };
    await cluster.mustCall('POST', LEASES, { metadata: malformed });
    const later = await addReplica();
    await expect.poll(names, SOON).toEqual([...before, malformed.name, 'z-other']);
    await later.stop();
  });

  test('that cannot be read makes a token a 503', async () => {
    const denied = await addReplica({ tokens: { ...first.chart.settings.tokens, namespace: 'default' } });
    expect((await call(denied, app.at(''), await tokenOf('owner'))).json).toMatchObject({
      code: 503,
      message: expect.stringContaining('lacks a right on leases in namespace "default"'),
    });
    await denied.stop();
  });
});

test('a link that is opened on both replicas at once signs in one browser', async () => {
  const options = { method: 'POST', body: { spec: { name: app.name } } };
  const links = TOKEN_REQUESTS.replace('tokenrequests', 'previewlinks');
  const { url } = (await call(first, links, { token: cluster.tokens.owner }, options)).json.status;
  const opening = [first, second, first, second].map((gateway) =>
    visit(gateway, url, { headers: NAVIGATION, ...ANY_CERTIFICATE }),
  );
  expect((await Promise.all(opening)).map(({ status }) => status).sort()).toEqual([302, 401, 401, 401]);
});
