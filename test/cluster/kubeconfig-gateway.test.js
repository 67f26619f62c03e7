import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startClusterWorld, startSluiceCluster, stopAll } from '../support/cluster/cluster-world.js';
import { kubeconfigOf, plugin, printCredential, startKubectlProxy } from '../support/cluster/kubeconfig.js';
import { binding } from '../support/cluster/rbac.js';
import { expectRefusal } from '../support/gateway/refusals.js';
import { certificate } from '../support/net/certificates.js';
import { send } from '../support/net/http.js';
import { startProxy } from '../support/net/proxy.js';
import { runSluice, scratch, write } from '../support/processes.js';

const INSTANCES = '/apis/subresources.sluice.dev/v1alpha1/instances';
let cluster;
let world;
let app;
let tokens;
let made = 0;

beforeAll(async () => {
  cluster = await startSluiceCluster(['boss']);
  await cluster.apply([binding('boss', 'cluster-admin')]);
  world = await startClusterWorld(cluster);
  app = await world.add();
  tokens = cluster.tokens;
}, 120_000);
afterAll(() => stopAll(world, cluster));

const config = (user, fields) =>
  kubeconfigOf({ server: cluster.url, 'certificate-authority': 'ca.crt', ...fields }, user);
const save = (content) => write(cluster.folder, `case-${++made}`, content);
const kubectlProxy = (user) => startKubectlProxy(world, save(config(user)));
const gatewayWith = (content, { transport } = {}) =>
  world.addGateway({ kubernetes: { kubeconfig: save(content), transport }, frontDoor: true });
const call = (gateway, token) => send(gateway.url, app.at('/api'), { token });
const whoAmI = async (gateway, token) => {
  const body = { apiVersion: 'authentication.k8s.io/v1', kind: 'SelfSubjectReview' };
  const headers = { 'Content-Type': 'application/json' };
  return send(gateway.url, `/apis/${body.apiVersion}/selfsubjectreviews`, {
    method: 'POST',
    token,
    body,
    headers,
  });
};

describe.each(['http', 'socks5'])('with a proxy-url of the kind %s, and impersonation', (scheme) => {
  let gateway;
  let content;
  beforeAll(async () => {
    // Only the second group has rights, and only the proxy can find the server.
    const user = { token: tokens.boss, as: 'gateway', 'as-groups': ['none', 'system:masters'] };
    content = config(user, {
      server: cluster.url.replace('127.0.0.1', 'api.invalid'),
      'tls-server-name': 'apiserver',
      'proxy-url': world.own(await startProxy(scheme)).url,
    });
    gateway = await gatewayWith(content, { transport: 'apiserver' });
  });

  test('sluice check signs in as the gateway does', async () => {
    const settings = save({ kubernetes: { kubeconfig: save(content) } });
    const { stdout } = await runSluice(['check', '--config', settings]);
    expect(stdout).toMatch(/^ok +api-server +https:..api.invalid:\d+ accepts the gateway as gateway$/m);
  });

  test('relays through the proxy and services/proxy, with every group', async () => {
    expect((await call(gateway, tokens.owner)).json.name).toBe(app.name);
  });

  test('does not impersonate in a caller’s checks', async () => {
    // "boss" may impersonate, so the API server would accept the headers and log them.
    await call(gateway, tokens.boss);
    const byCaller = cluster
      .gatewayCalls()
      .filter((event) => event.objectRef?.resource === 'instances' && event.objectRef.name === app.name);
    expect(byCaller.at(-1).user.username).toBe('boss');
    expect(byCaller.filter((event) => event.impersonatedUser)).toEqual([]);
  });

  test('passes the API through the proxy, as the caller alone', async () => {
    expect((await whoAmI(gateway, tokens.boss)).json.status.userInfo.username).toBe('boss');
  });
});

test('reaches Pods directly, whatever proxy-url says', async () => {
  const proxy = world.own(await startProxy('socks5'));
  expect(
    (await call(await gatewayWith(config({ token: tokens.boss }, { 'proxy-url': proxy.url })), tokens.owner))
      .status,
  ).toBe(200);
  expect([...new Set(proxy.asked)]).toEqual([new URL(cluster.url).host]);
});

test('runs a plugin once, and once more after a 401', async () => {
  const runs = write(scratch(), 'runs', '');
  const script = `[ -s ${runs} ] && T=${tokens.boss} || T=revoked\necho run >> ${runs}\n${printCredential({ token: '$T' })}`;
  const gateway = await gatewayWith(config({ exec: plugin(cluster.folder, script) }));
  expect((await call(gateway, tokens.owner)).status).toBe(200);
  expect((await call(gateway, 'guess')).status).toBe(401);
  expect(readFileSync(runs, 'utf8')).toBe('run\nrun\n');
});

test('works through a kubectl proxy that passes tokens on', async () => {
  const gateway = await gatewayWith(kubeconfigOf({ server: await kubectlProxy({ token: tokens.boss }) }, {}));
  expect([(await call(gateway, tokens.owner)).status, (await call(gateway, tokens.nobody)).status]).toEqual([
    200, 403,
  ]);
});

test('serves nobody through a kubectl proxy whose certificate would stand for every caller', async () => {
  const gateway = await gatewayWith(
    kubeconfigOf({ server: await kubectlProxy(cluster.certificateUser('carol', 'system:masters')) }, {}),
  );
  expectRefusal(await call(gateway, 'guess'), 503, 'authenticate', /unavailable/);
  expect((await whoAmI(gateway, 'guess')).status).toBe(503);
  await gateway.waitFor(/accepts a made-up token/);
});

test('believes a front proxy whose CA is only an intermediate, and no sibling of it', async () => {
  const root = certificate('root');
  const issuer = certificate('intermediate', { issuer: root, isCa: true });
  const path = '/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication';
  const patch = { data: { 'requestheader-client-ca-file': issuer.cert }, immutable: true };
  await cluster.mustCall('PATCH', path, patch, 'application/merge-patch+json');
  const gateway = await world.addGateway({ aggregation: true });
  const headers = { 'X-Remote-User': 'boss' };
  const statusWith = async (pair) =>
    (
      await send(gateway.url, `${INSTANCES}/${app.name}`, {
        ...pair,
        headers,
        rejectUnauthorized: false,
        agent: false,
      })
    ).status;
  expect(await statusWith(certificate('front-proxy', { issuer }))).toBe(200);
  expect(await statusWith(certificate('front-proxy', { issuer: root }))).toBe(401);
});
