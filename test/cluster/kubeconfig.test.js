import { readFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { ApiServer } from '../../dist/kube/api-server.js';
import { Kubeconfig } from '../../dist/kube/kubeconfig.js';
import { startClusterWorld, startSluiceCluster, stopAll } from '../support/cluster/cluster-world.js';
import { kubeconfigOf, plugin, printCredential } from '../support/cluster/kubeconfig.js';
import { binding } from '../support/cluster/rbac.js';
import { expectRefusal } from '../support/gateway/refusals.js';
import { certificate } from '../support/net/certificates.js';
import { send } from '../support/net/http.js';
import { startProxy } from '../support/net/proxy.js';
import { findProgram, run, runSluice, scratch, start, write } from '../support/processes.js';

const REFUSED = 'refused';
const INSTANCES = '/apis/subresources.sluice.dev/v1alpha1/instances';
let cluster;
let world;
let carol;
let tokens;
let made = 0;
const proxies = {};

beforeAll(async () => {
  cluster = await startSluiceCluster(['boss', 'alice']);
  await cluster.apply([binding('boss', 'cluster-admin')]);
  world = await startClusterWorld(cluster);
  tokens = cluster.tokens;
  carol = cluster.certificateUser('carol', 'system:masters');
  write(cluster.folder, 'alice.token', `${tokens.alice}\n`);
  write(cluster.folder, 'carol.crt', atob(carol['client-certificate-data']));
  write(cluster.folder, 'carol.key', atob(carol['client-key-data']));
  for (const scheme of ['http', 'socks5']) proxies[scheme] = world.own(await startProxy(scheme));
}, 120_000);
afterAll(() => stopAll(world, cluster));

const config = (user, fields) =>
  kubeconfigOf({ server: cluster.url, 'certificate-authority': 'ca.crt', ...fields }, user);
const save = (content) => write(cluster.folder, `case-${++made}`, content);
const alice = (fields) => config({ token: tokens.alice }, fields);
const boss = (fields) => config({ token: tokens.boss, ...fields });
const exec = (status, fields) => plugin(cluster.folder, printCredential(status), fields);
const jwt = (exp) => `e30.${Buffer.from(JSON.stringify({ exp })).toString('base64url')}.x`;
/** The API server by a name that only the proxy can resolve. */
const behindProxy = () => ({
  server: cluster.url.replace('127.0.0.1', 'api.invalid'),
  'tls-server-name': 'apiserver',
});

async function kubectlProxy(user) {
  const proxy = world.own(
    start(findProgram('kubectl'), ['--kubeconfig', save(config(user)), 'proxy', '--port=0']),
  );
  return `http://${(await proxy.waitFor(/127\.0\.0\.1:\d+/))[0]}`;
}

/** Whom the API server took the request for `name` to be from. */
function identityFor(name) {
  const lines = readFileSync(join(cluster.folder, 'audit.log'), 'utf8').split('\n');
  const { user, impersonatedUser } = JSON.parse(lines.findLast((line) => line.includes(`/${name}"`)) ?? '{}');
  if (!user?.username || user.username === 'system:anonymous') return REFUSED;
  return { name: user.username, as: impersonatedUser };
}

/** Has kubectl, the command line and the gateway's own API client each make one request. */
async function identities(contents, { args = [], env } = {}) {
  const files = [contents].flat().map(save);
  const options = {
    cwd: scratch(),
    env: { PATH: process.env.PATH, HOME: scratch(), KUBECONFIG: files.join(delimiter), ...env },
  };
  const name = (program) => `${program}-${made}`;
  const asGateway = async () => {
    const server = await ApiServer.open(
      Kubeconfig.forGateway(files[0], () => {}),
      1,
      new Map(),
    );
    await server
      .asGateway({ step: 'contract', path: `${INSTANCES}/${name('gateway')}` })
      .finally(() => server.close());
  };
  const suitsGateway = files.length === 1 && args.length === 0 && !env;
  await Promise.all([
    run(findProgram('kubectl'), ['get', '--raw', `${INSTANCES}/${name('kubectl')}`, ...args], options),
    runSluice(['describe', name('client'), ...args], options),
    suitsGateway && asGateway().catch(() => {}),
  ]);
  // An event is written just after its answer, so let one more request pass.
  await cluster.call('GET', '/readyz');
  const sluice = identityFor(name('client'));
  if (suitsGateway) expect(identityFor(name('gateway'))).toEqual(sluice);
  return { kubectl: identityFor(name('kubectl')), sluice };
}

const shown = (identity) =>
  identity.as ? `${identity.name} as ${identity.as.username}` : (identity.name ?? identity);
const everyAs = {
  as: 'zoë',
  'as-uid': '7',
  'as-groups': ['a', 'b, c'],
  'as-user-extra': { 'acme.io/Team': ['x', 'y'] },
};

// Each row is a title, the identity, the kubeconfig or a list of them, and what the command is given.
test.each(
  [
    ['a token', 'alice', () => alice()],
    ['a relative tokenFile', 'alice', () => config({ tokenFile: 'alice.token' })],
    ['tokenFile beside a token', 'alice', () => boss({ tokenFile: 'alice.token' })],
    ['a token beside a missing tokenFile', 'boss', () => boss({ tokenFile: 'missing' })],
    ['a certificate as data', 'carol', () => config(carol)],
    [
      'a certificate in files',
      'carol',
      () => config({ 'client-certificate': 'carol.crt', 'client-key': 'carol.key' }),
    ],
    ['a certificate beside a token', 'carol', () => boss(carol)],
    ['a certificate with no key', REFUSED, () => config({ 'client-certificate': 'carol.crt' })],
    ['a password', REFUSED, () => config({ username: 'alice', password: 'secret' })],
    ['every "as" field', 'boss as zoë', () => boss(everyAs)],
    [
      'every "as" field, with --token',
      'boss as zoë',
      () => config(everyAs),
      () => ({ args: ['--token', tokens.boss] }),
    ],
    ['as-groups with no "as"', REFUSED, () => boss({ 'as-groups': ['a'] })],
    ['as-groups that is not a list', REFUSED, () => boss({ as: 'x', 'as-groups': 'a' })],
    ['a plugin by a relative path', 'alice', () => config({ exec: exec({ token: tokens.alice }) })],
    [
      'a plugin’s args',
      'alice',
      () => config({ exec: exec({ token: '$2' }, { args: ['a b', tokens.alice] }) }),
    ],
    [
      'a plugin’s env',
      'alice',
      () => config({ exec: exec({ token: '$T' }, { env: [{ name: 'T', value: tokens.alice }] }) }),
    ],
    [
      'a plugin’s certificate',
      'carol',
      () =>
        config({
          exec: exec({
            clientCertificateData: atob(carol['client-certificate-data']),
            clientKeyData: atob(carol['client-key-data']),
          }),
        }),
    ],
    ['a plugin that fails', REFUSED, () => config({ exec: plugin(cluster.folder, 'exit 1') })],
    ['a plugin that fails, beside a token', 'boss', () => boss({ exec: plugin(cluster.folder, 'exit 1') })],
    [
      'a plugin that fails, with --token',
      'boss',
      () => config({ exec: plugin(cluster.folder, 'exit 1') }),
      () => ({ args: ['--token', tokens.boss] }),
    ],
    [
      'an expired oidc token',
      REFUSED,
      () => config({ 'auth-provider': { name: 'oidc', config: { 'id-token': jwt(1) } } }),
    ],
    [
      'unused entries that are broken',
      'alice',
      () => ({
        ...alice(),
        contexts: [{ name: 'x', context: {} }, ...alice().contexts],
        clusters: [{ name: 'x', cluster: {} }, ...alice().clusters],
      }),
    ],
    ['a context that is missing', REFUSED, () => alice(), () => ({ args: ['--context', 'other'] })],
    ['several files, one of them empty', 'boss', () => ['', { users: boss().users }, alice()]],
    ['another CA', REFUSED, () => alice({ 'certificate-authority': 'front-proxy-ca.crt' })],
    [
      'bad base64 in the CA',
      REFUSED,
      () => alice({ 'certificate-authority': undefined, 'certificate-authority-data': '!!' }),
    ],
    [
      'insecure-skip-tls-verify',
      'alice',
      () => alice({ 'certificate-authority': undefined, 'insecure-skip-tls-verify': true }),
    ],
    ['a wrong tls-server-name', REFUSED, () => alice({ 'tls-server-name': 'other' })],
    ['an HTTP proxy-url', 'alice', () => alice({ ...behindProxy(), 'proxy-url': proxies.http.url })],
    ['a SOCKS proxy-url', 'alice', () => alice({ ...behindProxy(), 'proxy-url': proxies.socks5.url })],
    ['a proxy that refuses', REFUSED, () => alice({ 'proxy-url': proxies.http.url.replace('me:', 'you:') })],
    ['HTTPS_PROXY', 'alice', () => alice(behindProxy()), () => ({ env: { HTTPS_PROXY: proxies.http.url } })],
    [
      'kubectl proxy, which is sent no token',
      'alice',
      async () =>
        kubeconfigOf({ server: await kubectlProxy({ token: tokens.alice }) }, { token: tokens.boss }),
    ],
  ].map(([title, expected, content, given]) => ({ title, expected, content, given })),
)('as with kubectl: $title', async ({ expected, content, given }) => {
  const { kubectl, sluice } = await identities(await content(), given?.());
  expect(sluice).toEqual(kubectl);
  expect(shown(sluice)).toBe(expected);
});

// docs/reference/kubeconfig.md lists these.
test.each(
  [
    [
      '--token beside a certificate',
      ['carol', 'alice'],
      () => config(carol),
      () => ({ args: ['--token', tokens.alice] }),
    ],
    [
      'a CA beside insecure-skip-tls-verify',
      [REFUSED, 'alice'],
      () => alice({ 'insecure-skip-tls-verify': true }),
    ],
    [
      'a CA as both file and data',
      [REFUSED, 'alice'],
      () => alice({ 'certificate-authority-data': btoa(cluster.ca.cert) }),
    ],
    ['a token beside a password', [REFUSED, 'boss'], () => boss({ username: 'a', password: 'b' })],
    [
      'a name that is defined twice',
      [REFUSED, 'alice'],
      () => ({ ...alice(), users: [...alice().users, ...boss().users] }),
    ],
    ['token-file', [REFUSED, 'alice'], () => config({ 'token-file': join(cluster.folder, 'alice.token') })],
    [
      'a plugin with no apiVersion',
      [REFUSED, 'alice'],
      () => config({ exec: exec({ token: tokens.alice }, { apiVersion: undefined }) }),
    ],
    [
      'a plugin that needs a terminal',
      [REFUSED, 'alice'],
      () => config({ exec: exec({ token: tokens.alice }, { interactiveMode: 'Always' }) }),
    ],
    [
      'a certificate beside a plugin that fails',
      ['carol', REFUSED],
      () => config({ ...carol, exec: plugin(cluster.folder, 'exit 1') }),
    ],
    [
      'the gcp provider',
      [REFUSED, 'alice'],
      () =>
        config({
          'auth-provider': {
            name: 'gcp',
            config: {
              'cmd-path': 'echo',
              'cmd-args': `'{"a":{"b":"${tokens.alice}"}}'`,
              'token-key': '{.a.b}',
            },
          },
        }),
    ],
  ].map(([title, expected, content, given]) => ({ title, expected, content, given })),
)('unlike kubectl: $title', async ({ expected, content, given }) => {
  const { kubectl, sluice } = await identities(content(), given?.());
  expect([kubectl, sluice].map(shown)).toEqual(expected);
});

test('a plugin is told what kubectl tells it', async () => {
  const told = join(scratch(), 'told');
  const script = `echo "$KUBERNETES_EXEC_INFO" >> ${told}\n${printCredential({ token: tokens.alice })}`;
  const extensions = [{ name: 'client.authentication.k8s.io/exec', extension: { audience: 'x' } }];
  const user = { exec: plugin(cluster.folder, script, { provideClusterInfo: true }) };
  await identities(config(user, { extensions, 'tls-server-name': 'apiserver', 'disable-compression': true }));
  const [first, ...others] = readFileSync(told, 'utf8')
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line));
  expect(others).toEqual([first, first]);
});

describe('a gateway', () => {
  let app;
  beforeAll(async () => {
    app = await world.add();
  });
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

  describe('with proxy-url and impersonation', () => {
    let gateway;
    beforeAll(async () => {
      // Only the second group has rights, and only the proxy can find the server.
      const user = { token: tokens.boss, as: 'gateway', 'as-groups': ['none', 'system:masters'] };
      gateway = await gatewayWith(config(user, { ...behindProxy(), 'proxy-url': proxies.http.url }), {
        transport: 'apiserver',
      });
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
      (
        await call(
          await gatewayWith(config({ token: tokens.boss }, { 'proxy-url': proxy.url })),
          tokens.owner,
        )
      ).status,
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
    const gateway = await gatewayWith(
      kubeconfigOf({ server: await kubectlProxy({ token: tokens.boss }) }, {}),
    );
    expect([(await call(gateway, tokens.owner)).status, (await call(gateway, tokens.nobody)).status]).toEqual(
      [200, 403],
    );
  });

  test('serves nobody through a kubectl proxy whose certificate would stand for every caller', async () => {
    const gateway = await gatewayWith(kubeconfigOf({ server: await kubectlProxy(carol) }, {}));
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
});
