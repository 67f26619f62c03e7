import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startClusterWorld, startSluiceCluster, stopAll } from '../support/cluster/cluster-world.js';
import { identitiesWith, REFUSED } from '../support/cluster/identities.js';
import {
  EXEC_V1,
  kubeconfigOf,
  plugin,
  printCredential,
  startKubectlProxy,
} from '../support/cluster/kubeconfig.js';
import { binding } from '../support/cluster/rbac.js';
import { jwt, startIssuer } from '../support/net/oidc-issuer.js';
import { startProxy } from '../support/net/proxy.js';
import { findProgram, run, runSluice, scratch, write } from '../support/processes.js';

const V1BETA1 = `${EXEC_V1}beta1`;
const elsewhere = scratch();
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
const byPlugin = (fields) => config({ exec: exec({ token: tokens.alice }, fields) });
const failing = () => plugin(cluster.folder, 'exit 1');
const provider = (name, fields) => config({ 'auth-provider': { name, config: fields } });
const caData = (data) => alice({ 'certificate-authority': undefined, 'certificate-authority-data': data });
const paddedCa = () => btoa(cluster.ca.cert + (cluster.ca.cert.length % 3 ? '' : '\n'));
const withToken = (name) => () => ({ args: ['--token', tokens[name]] });
const twice = (name) => [
  { name, user: {} },
  { name, user: {} },
];
/** The API server by a name that only the proxy can resolve. */
const behindProxy = () => ({
  server: cluster.url.replace('127.0.0.1', 'api.invalid'),
  'tls-server-name': 'apiserver',
});

const identities = (contents, given) => identitiesWith(cluster, [contents].flat().map(save), given);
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
    ['every "as" field, with --token', 'boss as zoë', () => config(everyAs), withToken('boss')],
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
    ['a plugin that fails', REFUSED, () => config({ exec: failing() })],
    ['a plugin that fails, beside a token', 'boss', () => boss({ exec: failing() })],
    ['a plugin that fails, with --token', 'boss', () => config({ exec: failing() }), withToken('boss')],
    ['an expired oidc token', REFUSED, () => provider('oidc', { 'id-token': jwt({ exp: 1 }) })],
    ['the gcp provider', REFUSED, () => provider('gcp', { 'access-token': tokens.alice })],
    ['the azure provider', REFUSED, () => provider('azure', { 'access-token': tokens.alice })],
    ['an unknown provider beside a token', REFUSED, () => boss({ 'auth-provider': { name: 'other' } })],
    [
      'a provider beside a plugin',
      REFUSED,
      () => boss({ exec: failing(), 'auth-provider': { name: 'oidc' } }),
    ],
    ['a certificate beside a plugin that fails', 'carol', () => config({ ...carol, exec: failing() })],
    ['a token beside a certificate with no key', REFUSED, () => boss({ 'client-certificate': 'carol.crt' })],
    ['a token beside a password', REFUSED, () => boss({ username: 'a', password: 'b' })],
    ['tokenFile beside a username', REFUSED, () => config({ tokenFile: 'alice.token', username: 'a' })],
    ['token-file', REFUSED, () => config({ 'token-file': join(cluster.folder, 'alice.token') })],
    ['a number where text belongs', REFUSED, () => boss({ as: 'x', 'as-uid': 7 })],
    ['a flag in quotes', REFUSED, () => alice({ 'insecure-skip-tls-verify': 'false' })],
    ['a plugin with no apiVersion', REFUSED, () => byPlugin({ apiVersion: undefined })],
    ['a plugin that answers in another apiVersion', REFUSED, () => byPlugin({ apiVersion: V1BETA1 })],
    ['a plugin with no interactiveMode', REFUSED, () => byPlugin({ interactiveMode: undefined })],
    ['a plugin with an unknown interactiveMode', REFUSED, () => byPlugin({ interactiveMode: 'Often' })],
    ['a plugin that needs a terminal', REFUSED, () => byPlugin({ interactiveMode: 'Always' })],
    ['that plugin, beside a token', 'boss', () => boss({ exec: exec({}, { interactiveMode: 'Always' }) })],
    [
      'a v1beta1 plugin with no interactiveMode',
      'alice',
      () =>
        config({
          exec: plugin(cluster.folder, printCredential({ token: tokens.alice }).replace(EXEC_V1, V1BETA1), {
            apiVersion: V1BETA1,
            interactiveMode: undefined,
          }),
        }),
    ],
    [
      'a plugin that only the working directory has',
      REFUSED,
      () => config({ exec: plugin(elsewhere, printCredential({ token: tokens.alice })) }),
      () => ({ cwd: elsewhere }),
    ],
    ['an unused name twice', REFUSED, () => ({ ...alice(), users: [...alice().users, ...twice('x')] })],
    ['a CA beside insecure-skip-tls-verify', REFUSED, () => alice({ 'insecure-skip-tls-verify': true })],
    ['a CA as both file and data', REFUSED, () => alice({ 'certificate-authority-data': paddedCa() })],
    ['base64 in lines', 'alice', () => caData(paddedCa().replace(/.{64}/g, '$&\n'))],
    ['base64 with no padding', REFUSED, () => caData(paddedCa().replaceAll('=', ''))],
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
    ['bad base64 in the CA', REFUSED, () => caData('!!')],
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
        kubeconfigOf(
          { server: await startKubectlProxy(world, save(alice())), 'insecure-skip-tls-verify': true },
          { token: tokens.boss },
        ),
    ],
  ].map(([title, expected, content, given]) => ({ title, expected, content, given })),
)('as with kubectl: $title', async ({ expected, content, given }) => {
  const { kubectl, sluice } = await identities(await content(), given?.());
  expect(sluice).toEqual(kubectl);
  expect(shown(sluice)).toBe(expected);
});

test('unlike kubectl: --token beside a certificate sends only the token', async () => {
  const { kubectl, sluice } = await identities(config(carol), withToken('alice')());
  expect([kubectl, sluice].map(shown)).toEqual(['carol', 'alice']);
});

test('kubectl and Sluice each renew an oidc token with the refresh token that the other saved', async () => {
  const issuer = world.own(await startIssuer({ lifetimeSeconds: -1 }));
  const flags = ['--kubeconfig', save(config(issuer.user()))];
  const sluice = () => runSluice(['describe', 'any', ...flags]);
  const kubectl = () => run(findProgram('kubectl'), ['get', '--raw', '/api', ...flags]);
  for (const program of [sluice, kubectl, sluice]) {
    const before = issuer.idTokens.length;
    await program();
    expect(issuer.idTokens.length).toBeGreaterThan(before);
  }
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
