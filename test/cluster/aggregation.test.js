import { once } from 'node:events';
import { symlinkSync } from 'node:fs';
import { Agent } from 'node:https';
import { connect } from 'node:net';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { CHART_NAMESPACE } from '../support/cluster/chart.js';
import {
  aggregate,
  looseCrd,
  startClusterWorld,
  startSluiceCluster,
  stopAll,
} from '../support/cluster/cluster-world.js';
import { applyExample, exampleKinds, kindPath } from '../support/cluster/examples.js';
import { binding } from '../support/cluster/rbac.js';
import { SERVICE_PORTS } from '../support/gateway/manifests.js';
import { expectRefusal } from '../support/gateway/refusals.js';
import { shellTemplate, VIEW } from '../support/gateway/sessions.js';
import { certificate } from '../support/net/certificates.js';
import { openRaw, send } from '../support/net/http.js';
import { startTcp } from '../support/net/tcp.js';
import { CLI, findProgram, run, scratch, start, until } from '../support/processes.js';

const API = '/apis/subresources.sluice.dev/v1alpha1';
let cluster;
let world;
let release;
let app;
let longFollow;
let viewStreams;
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

  release = await aggregate(world);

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

  const shell = shellTemplate();
  // kubectl cannot forward a port that two verbs share.
  shell.metadata.annotations['sluice.dev/tcp-verbs'] = 'portforward';
  await cluster.apply([shell]);
  app = await world.addAgent(['sh', '-c', 'n=0; while :; do n=$((n + 1)); echo line $n; sleep 1; done'], {
    tcpPort: (await startTcp(world)).port,
    template: 'shell',
  });
  const inView = (...args) => as.developer.start('--server', cluster.url + VIEW, ...args);
  viewStreams = { logs: inView('logs', '-f', app.name), exec: inView('exec', '-i', app.name, '--', 'cat') };
  await viewStreams.logs.waitFor(/line/);
  const [, port] = await inView('port-forward', app.name, `:${SERVICE_PORTS.tcp}`).waitFor(
    /127\.0\.0\.1:(\d+)/,
  );
  viewStreams.forwarded = connect(port, '127.0.0.1').on('error', () => {});
  viewStreams.forwarded.write('open');
  await once(viewStreams.forwarded, 'data');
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

test('kubectl sluice logs prints the log', async () => {
  expect((await as.developer.run('sluice', 'logs', app.name)).stdout).toMatch(/^line 1\n/);
});

test('kubectl sluice exec gives the command’s output and code', async () => {
  const { developer } = as;
  expect(await developer.run('sluice', 'exec', app.name, '--', 'sh', '-c', 'echo hi; exit 3')).toEqual({
    code: 3,
    stdout: 'hi\n',
    stderr: '',
  });
});

describe('kubectl sluice port-forward', () => {
  let socket;
  beforeAll(async () => {
    const tunnel = as.developer.start('sluice', 'port-forward', app.name, '0');
    socket = await openRaw((await tunnel.waitFor(/:(\d+)/))[1]);
    await socket.end('through the API server').ended;
  });

  test('moves bytes', () => expect(socket.received).toBe('through the API server'));

  test('is recorded under the caller’s name', async () => {
    await expect.poll(() => world.gateway.logs().find(({ type }) => type === 'tunnel')?.user).toBe('dev');
  });
});

test('a viewer cannot exec', async () => {
  expect((await as.viewer.run('sluice', 'exec', app.name, '--', 'true')).stderr).toMatch(
    /"viewer" cannot create instances\/exec/,
  );
});

test('rights on the subresources are not enough without get on the object', async () => {
  expect((await as.caller.run('sluice', 'logs', app.name)).stderr).toMatch(
    /among instances, .*no right to get that name in any of them/,
  );
});

test.each([['/openapi/v2'], ['/openapi/v3/apis/subresources.sluice.dev/v1alpha1']])(
  'the API server serves the gateway’s paths in %s',
  async (path) => {
    const paths = async () => Object.keys((await cluster.call('GET', path)).json?.paths ?? {});
    await expect.poll(paths, { timeout: 40_000, interval: 1000 }).toContain(`${API}/instances/{name}/log`);
  },
);

test('calls to the gateway take seats of their own in the API server', async () => {
  const [level, schema] = ['PriorityLevelConfiguration', 'FlowSchema'].map(world.gateway.chart.find);
  await cluster.apply([level, schema]);
  const levelOf = async (path) => {
    const { headers } = await send(cluster.url, path, { ca: cluster.ca.cert, token: cluster.tokens.member });
    return headers['x-kubernetes-pf-prioritylevel-uid'];
  };
  const { uid } = (await cluster.get(level)).metadata;
  await expect.poll(() => levelOf(`${API}/instances/${app.name}/status`)).toBe(uid);
  expect(await levelOf('/api/v1/pods')).not.toBe(uid);
});

test('kubectl api-resources stays clean', async () => {
  const { code, stdout, stderr } = await as.viewer.run('api-resources');
  expect([code, stderr, stdout.match(/^instances .*/gm).length]).toEqual([0, '', 1]);
  expect(stdout).not.toContain('sluice');
});

test('"instances" stays unambiguous to kubectl get', async () => {
  expect(await as.viewer.run('get', 'instances', app.name, '-o', 'name')).toMatchObject({
    code: 0,
    stderr: '',
  });
});

describe.each([
  [
    'through the API server',
    (path) => send(cluster.url, path, { token: cluster.tokens.member, ca: cluster.ca.cert }),
  ],
  ['directly', (path) => directly(path, { token: cluster.tokens.member })],
])('a caller with rights in one member namespace, calling %s,', (_name, get) => {
  const at = (namespace, rest) => get(kindPath(namespace, `templategroupinstances/dashboards${rest}`));

  test('reaches that member’s workload', async () => {
    expect((await at('team-a', '/proxy')).json.name).toBe('team-a/dashboard');
  });

  test('sees only that member’s status', async () => {
    expect((await at('team-a', '/status')).json).toEqual({ status: 'Deployed' });
  });

  test('finds no other member in the index', async () => {
    const index = await at('team-a', '');
    expect(index.status).toBe(200);
    expect(index.text).not.toContain('team-b');
  });

  test('cannot tell another member from a namespace that is none', async () => {
    const [other, none] = [await at('team-b', '/status'), await at('team-c', '/status')];
    expect([other.status, other.text.replaceAll('team-b', 'team-c')]).toEqual([403, none.text]);
  });

  test('reaches a namespaced kind there', async () => {
    expect((await get(kindPath('team-a', 'apps/shop/proxy'))).json.name).toBe('team-a/shop-web');
  });
});

const asAdmin = (namespace, name) =>
  directly(kindPath(namespace, `templategroupinstances/${name}/proxy`), { token: cluster.tokens.admin });

test('a member that has failed is not ready', async () => {
  expectRefusal(await asAdmin('team-b', 'dashboards'), 409, 'resolve', /not ready/);
});

test('a namespace that is no member looks like an absent object', async () => {
  expect((await asAdmin('team-c', 'dashboards')).text).toBe(
    (await asAdmin('team-c', 'absent')).text.replace('absent', 'dashboards'),
  );
});

const ROOT_HEADERS = { 'X-Remote-User': 'root', 'X-Remote-Group': 'system:masters' };
const claimRoot = (options) =>
  directly(`${API}/instances/${app.name}/status`, { headers: ROOT_HEADERS, ...options });

describe('identity headers count only with the front proxy’s certificate', () => {
  test('the front proxy is believed', async () => {
    expect((await claimRoot(cluster.frontProxy)).status).toBe(200);
  });

  describe.each([
    ['no certificate', () => ({})],
    ['a certificate from the cluster’s CA', () => certificate('front-proxy', { issuer: cluster.ca })],
    [
      'a certificate from a CA of the same name',
      () => certificate('front-proxy', { issuer: certificate('front-proxy-ca') }),
    ],
    ['a certificate for another name', () => certificate('another-name', { issuer: cluster.frontProxyCa })],
  ])('a caller with %s', (_name, make) => {
    let impostor;
    beforeAll(() => {
      impostor = make();
    });

    test('needs a token', async () => {
      expectRefusal(await claimRoot(impostor), 401, 'authenticate', /bearer/);
    });

    test('has only its token’s rights', async () => {
      expectRefusal(
        await claimRoot({ ...impostor, token: cluster.tokens.nobody }),
        403,
        'authorize',
        /nobody/,
      );
    });
  });
});

test('a comma in a group’s name does not make two groups', async () => {
  const oneGroup = { 'X-Remote-User': 'root', 'X-Remote-Group': 'a, system:masters' };
  expect((await claimRoot({ ...cluster.frontProxy, headers: oneGroup })).status).toBe(403);
});

test('a user with 300 groups runs a command of 17 KB', async () => {
  const groups = Array.from(
    { length: 300 },
    (_, index) => `oidc:CN=team-${index},OU=Engineering,DC=example,DC=com`,
  );
  const user = { token: cluster.tokens.admin, as: 'joiner', 'as-groups': [...groups, 'developers'] };
  const env = { HOME: scratch(), KUBECONFIG: cluster.kubeconfig(user, cluster.url + VIEW) };
  const word = 'x'.repeat(17_000);
  const result = await run(findProgram('kubectl'), ['exec', app.name, '--', 'echo', word], { env });
  expect(result).toEqual({ code: 0, stdout: `${word}\n`, stderr: '' });
});

describe('through the API server,', () => {
  const call = ({ name }, rest, options) =>
    send(cluster.url, `${API}/instances/${name}/proxy${rest}`, {
      token: cluster.tokens.admin,
      ca: cluster.ca.cert,
      ...options,
    });

  test('a query is sorted and encoded afresh', async () => {
    const { json } = await call(await world.add(), '/?b=%20&flag&a=2&a=/');
    expect(json.url).toBe('/?a=2&a=%2F&b=+&flag=');
  });

  test('an answer keeps 20 KB of cookies', async () => {
    const site = await world.add();
    const cookies = ['a', 'b', 'c', 'd', 'e'].map((name) => `${name}=${'x'.repeat(4000)}`);
    site.workload.handle = (_request, response) => response.setHeader('Set-Cookie', cookies).end();
    expect((await call(site, '/', { maxHeaderSize: 65_536 })).headers['set-cookie']).toEqual(cookies);
  });
});

test('kubectl get --raw follows a log for over 60 s', async () => {
  const { kubectl, since } = longFollow;
  await sleep(Math.max(0, since + 63_000 - Date.now()));
  const soFar = kubectl.stdout.length;
  await expect.poll(() => kubectl.stdout.length).toBeGreaterThan(soFar);
  expect([kubectl.child.exitCode, kubectl.stderr]).toEqual([null, '']);
}, 90_000);

test('kubectl logs -f and exec in the Pod view outlive 60 s', async () => {
  const { logs, exec } = viewStreams;
  await sleep(Math.max(0, longFollow.since + 63_000 - Date.now()));
  const soFar = logs.stdout.length;
  exec.child.stdin.end('still here');
  await expect.poll(() => logs.stdout.length).toBeGreaterThan(soFar);
  expect([await exec.exited, exec.stdout, logs.child.exitCode]).toEqual([0, 'still here', null]);
}, 90_000);

test('a connection through kubectl port-forward outlives 60 s of silence', async () => {
  await sleep(Math.max(0, longFollow.since + 63_000 - Date.now()));
  expect(await text(viewStreams.forwarded.end('still here'))).toBe('still here');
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
