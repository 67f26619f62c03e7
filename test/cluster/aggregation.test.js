import { symlinkSync } from 'node:fs';
import { Agent } from 'node:https';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { certificate } from '../support/certificates.js';
import { CHART_NAMESPACE } from '../support/chart.js';
import { looseCrd, startClusterWorld, startSluiceCluster, stopAll } from '../support/cluster-world.js';
import { applyExample, exampleKinds, kindPath } from '../support/examples.js';
import { openRaw, send } from '../support/http.js';
import { service } from '../support/manifests.js';
import { CLI, findProgram, run, scratch, start, until } from '../support/processes.js';
import { binding } from '../support/rbac.js';
import { expectRefusal } from '../support/source-suite.js';
import { startTcp } from '../support/tcp.js';

const API = '/apis/subresources.sluice.dev/v1alpha1';
let cluster;
let world;
let release;
let app;
let longFollow;
const as = {};

/** Stock kubectl, with the plugin on its PATH, for a user who has only a client certificate. */
function kubectlFor(name, group) {
  const home = scratch();
  symlinkSync(CLI, join(home, 'kubectl-sluice'));
  const env = {
    HOME: home,
    PATH: `${home}:${dirname(process.execPath)}`,
    KUBECONFIG: cluster.kubeconfig(cluster.certificateUser(name, group)),
  };
  return {
    run: (...args) => run(findProgram('kubectl'), args, { env }),
    start: (...args) => world.own(start(findProgram('kubectl'), args, { env })),
  };
}

beforeAll(async () => {
  cluster = await startSluiceCluster(['member']);
  await cluster.apply([
    looseCrd('tenantoperator.stakater.com', 'v1alpha1', 'TemplateGroupInstance', 'Cluster'),
    looseCrd('example.crossplane.io', 'v1', 'App', 'Namespaced'),
  ]);
  world = await startClusterWorld(cluster, {
    aggregation: true,
    kinds: exampleKinds('stakater', 'crossplane'),
  });

  // There is no Pod, so the Service leads to the process.
  const apiService = world.gateway.chart.find('APIService');
  apiService.spec.service.port = world.gateway.port;
  release = apiService.spec.service.name;
  await cluster.apply([
    service(release, CHART_NAMESPACE, { spec: { type: 'ExternalName', externalName: 'localhost' } }),
    apiService,
  ]);
  await cluster.kubectl(['wait', '--for=condition=Available', 'apiservice', apiService.metadata.name]);

  await applyExample(world, 'crossplane');
  await applyExample(world, 'stakater', (objects) => {
    objects.splice(1, 1);
    objects[0].status.deployedNamespaces['team-b'] = { status: 'Failed', message: 'private to team-b' };
  });
  await cluster.apply([
    binding('developers', `${release}-user`, { subjectKind: 'Group' }),
    binding('viewer', `${release}-viewer`),
    binding('caller', `${release}-caller`),
    binding('member', `${release}-viewer`, { namespace: 'team-a' }),
  ]);
  Object.assign(as, {
    developer: kubectlFor('dev', 'developers'),
    ...Object.fromEntries(['viewer', 'caller', 'member'].map((name) => [name, kubectlFor(name)])),
  });

  app = await world.addAgent(['sh', '-c', 'n=0; while :; do n=$((n + 1)); echo line $n; sleep 1; done'], {
    tcpPort: (await startTcp(world)).port,
  });
  longFollow = {
    kubectl: as.viewer.start('get', '--raw', `${API}/instances/${app.name}/log?component=main&follow=true`),
    since: Date.now(),
  };
});
afterAll(() => stopAll(world, cluster));

/** Straight to the gateway, past the API server. */
function directly(path, options) {
  const ca = atob(world.gateway.chart.find('Secret').data['ca.crt']);
  return send(world.gateway.url, path, { ca, servername: `${release}.${CHART_NAMESPACE}.svc`, ...options });
}

test('kubectl sluice does logs, exec and port-forward', async () => {
  const { developer } = as;
  expect((await developer.run('sluice', 'logs', app.name)).stdout).toMatch(/^line 1\n/);
  expect(await developer.run('sluice', 'exec', app.name, '--', 'sh', '-c', 'echo hi; exit 3')).toEqual({
    code: 3,
    stdout: 'hi\n',
    stderr: '',
  });
  const tunnel = developer.start('sluice', 'port-forward', app.name, '0');
  const socket = await openRaw((await tunnel.waitFor(/:(\d+)/))[1]);
  await socket.end('through the API server').ended;
  expect(socket.received).toBe('through the API server');
  await expect.poll(() => world.gateway.logs().find(({ type }) => type === 'tunnel')?.user).toBe('dev');
});

test('rights on the object are checked, beyond those on the subresources', async () => {
  expect((await as.viewer.run('sluice', 'exec', app.name, '--', 'true')).stderr).toMatch(
    /"viewer" cannot create instances\/exec/,
  );
  expect((await as.caller.run('sluice', 'logs', app.name)).stderr).toMatch(/"caller" cannot get instances/);
});

test('kubectl api-resources stays clean, and "instances" unambiguous', async () => {
  const { code, stdout, stderr } = await as.viewer.run('api-resources');
  expect([code, stderr, stdout.match(/^instances .*/gm).length]).toEqual([0, '', 1]);
  expect(stdout).not.toContain('sluice');
  expect(await as.viewer.run('get', 'instances', app.name, '-o', 'name')).toMatchObject({
    code: 0,
    stderr: '',
  });
});

test('a caller with rights in one member namespace reaches that member, and learns nothing of the others', async () => {
  const token = cluster.tokens.member;
  const ways = [
    (path) => send(cluster.url, path, { token, ca: cluster.ca.cert }),
    (path) => directly(path, { token }),
  ];
  for (const get of ways) {
    const at = (namespace, rest) => get(kindPath(namespace, `templategroupinstances/dashboards${rest}`));
    const [proxy, status, index] = [
      await at('team-a', '/proxy'),
      await at('team-a', '/status'),
      await at('team-a', ''),
    ];
    expect([proxy.json.name, status.json, index.status]).toEqual([
      'team-a/dashboard',
      { status: 'Deployed' },
      200,
    ]);
    expect(index.text).not.toContain('team-b');
    const [other, none] = [await at('team-b', '/status'), await at('team-c', '/status')];
    expect([other.status, other.text.replaceAll('team-b', 'team-c')]).toEqual([403, none.text]);
    expect((await get(kindPath('team-a', 'apps/shop/proxy'))).json.name).toBe('team-a/shop-web');
  }
  const asAdmin = (namespace, name) =>
    directly(kindPath(namespace, `templategroupinstances/${name}/proxy`), { token: cluster.tokens.admin });
  expectRefusal(await asAdmin('team-b', 'dashboards'), 409, 'resolve', /not ready/);
  expect((await asAdmin('team-c', 'dashboards')).text).toBe(
    (await asAdmin('team-c', 'absent')).text.replace('absent', 'dashboards'),
  );
});

const ROOT_HEADERS = { 'X-Remote-User': 'root', 'X-Remote-Group': 'system:masters' };
const claimRoot = (options) =>
  directly(`${API}/instances/${app.name}/status`, { headers: ROOT_HEADERS, ...options });

test('identity headers count only with the front proxy’s certificate', async () => {
  expect((await claimRoot(cluster.frontProxy)).status).toBe(200);
  for (const impostor of [
    {},
    certificate('front-proxy', { issuer: cluster.ca }),
    certificate('front-proxy', { issuer: certificate('front-proxy-ca') }),
    certificate('another-name', { issuer: cluster.frontProxyCa }),
  ]) {
    expectRefusal(await claimRoot(impostor), 401, 'authenticate', /bearer/);
    expectRefusal(await claimRoot({ ...impostor, token: cluster.tokens.nobody }), 403, 'authorize', /nobody/);
  }
  const oneGroup = { 'X-Remote-User': 'root', 'X-Remote-Group': 'a, system:masters' };
  expect((await claimRoot({ ...cluster.frontProxy, headers: oneGroup })).status).toBe(403);
});

test('kubectl get --raw follows a log for over 60 s', async () => {
  const { kubectl, since } = longFollow;
  await sleep(Math.max(0, since + 63_000 - Date.now()));
  const soFar = kubectl.stdout.length;
  await expect.poll(() => kubectl.stdout.length).toBeGreaterThan(soFar);
  expect([kubectl.child.exitCode, kubectl.stderr]).toEqual([null, '']);
}, 90_000);

test('the front proxy’s CA is followed as it rotates, on open connections too', async () => {
  const agent = new Agent({ keepAlive: true, ...cluster.frontProxy });
  expect((await claimRoot({ agent })).status).toBe(200);
  const issuer = certificate('next-ca');
  const successor = certificate('front-proxy', { issuer });
  // The API server adds its own CA back to this ConfigMap whenever it is taken out, but cannot while it is read-only.
  const data = { 'requestheader-client-ca-file': issuer.cert };
  const path = '/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication';
  await cluster.mustCall('PATCH', path, { data, immutable: true }, 'application/merge-patch+json');
  // A handshake that is under way at the change is dropped.
  await until(async () => (await claimRoot(successor).catch(() => {}))?.status === 200, 15_000);
  expect((await claimRoot({ agent })).status).toBe(401);
  agent.destroy();
});
