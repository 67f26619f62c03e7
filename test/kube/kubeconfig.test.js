import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { connect } from 'node:net';
import { join } from 'node:path';
import { afterEach, beforeAll, describe, expect, test, vi } from 'vitest';
import { Client } from '../../dist/index.js';
import { Kubeconfig } from '../../dist/kube/kubeconfig.js';
import { proxyFromVariables } from '../../dist/kube/proxy-variables.js';
import { addTlsGateway, kubeconfigOf, plugin, printCredential } from '../support/cluster/kubeconfig.js';
import { expectCommandError } from '../support/gateway/refusals.js';
import { useFilesWorld } from '../support/gateway/use-world.js';
import { certificate } from '../support/net/certificates.js';
import { startProxy } from '../support/net/proxy.js';
import { startTcp } from '../support/net/tcp.js';
import { CLI, findProgram, run, runSluice, startSluice, write } from '../support/processes.js';

const world = useFilesWorld();
let app;
let cluster;
let made = 0;
beforeAll(async () => {
  app = await world.add();
  cluster = await addTlsGateway(world);
});
afterEach(() => vi.unstubAllEnvs());

const save = (content) => write(world.folder, `kubeconfig-${++made}`, content);
const config = (user, fields) => kubeconfigOf({ ...cluster, ...fields }, user);
const owner = (fields) => config({ token: world.tokens.owner }, fields);
const argsFor = (content) => ['describe', app.name, '--kubeconfig', save(content)];
const accessTo = (content, warn = () => {}) =>
  Kubeconfig.forClient({ kubeconfig: save(content) }, warn).access();
const execOf = (script, fields) => config({ exec: plugin(world.folder, script, fields) });

test.each([
  ['an empty file', () => '', /is empty/],
  ['a no-break space', () => 'users:\n\u00a0\u00a0- name: u', /line 2: has a no-break space/],
  [
    'bad base64',
    () => owner({ 'certificate-authority-data': '%%' }),
    /certificate-authority-data is not the base64/,
  ],
  [
    'an empty CA file',
    () => owner({ 'certificate-authority': save(''), 'certificate-authority-data': undefined }),
    /certificate-authority names .* is empty/,
  ],
  ['a proxy of another kind', () => owner({ 'proxy-url': 'ftp://proxy' }), /proxy-url must be/],
  ['a line break in "as"', () => config({ as: 'a\r\nb' }), /as may not hold a control/],
  [
    'a CA beside insecure-skip-tls-verify',
    () => owner({ 'insecure-skip-tls-verify': true }),
    /skip-tls-verify are both set/,
  ],
  ['a file beside its data', () => owner({ 'certificate-authority': 'ca' }), /authority-data are both set/],
  [
    'base64 with a space',
    () => owner({ 'certificate-authority-data': ` ${cluster['certificate-authority-data']}` }),
    /no spaces/,
  ],
  ['a flag in quotes', () => owner({ 'insecure-skip-tls-verify': 'true' }), /must be true or false/],
  ['a number for text', () => config({ token: 7 }), /token must be text; put it in quotes/],
  ['a name twice', () => ({ ...owner(), users: [{ name: 'x' }, { name: 'x' }] }), /users has "x" twice/],
  ['a token beside a username', () => config({ token: 't', username: 'u' }), /token and username are both/],
  [
    'a certificate with no key',
    () => config({ 'client-certificate-data': cluster['certificate-authority-data'] }),
    /needs a client-key/,
  ],
  [
    'the gcp provider',
    () => config({ 'auth-provider': { name: 'gcp' } }),
    /only provider is "oidc"; run "gcloud/,
  ],
  [
    'exec beside a provider',
    () => config({ exec: {}, 'auth-provider': {} }),
    /exec and auth-provider are both/,
  ],
  ['no apiVersion', () => execOf('', { apiVersion: undefined }), /apiVersion must be/],
  ['no interactiveMode', () => execOf('', { interactiveMode: undefined }), /interactiveMode must be/],
  ['Always with no terminal', () => execOf('', { interactiveMode: 'Always' }), /can have no terminal/],
  ['an answer in another apiVersion', () => execOf('echo {}'), /apiVersion is not the one/],
  [
    'a missing plugin',
    () => execOf('', { command: './none', installHint: 'Install it.' }),
    /not found. Install it/,
  ],
  ['a plugin that prints no JSON', () => execOf('echo secret'), /did not print JSON$/],
  ['a plugin that prints without end', () => execOf('exec yes'), /more than 1 MiB/],
])('the message for %s names the cause', async (_, content, cause) => {
  await expect(accessTo(content())).rejects.toThrow(cause);
});

test('no credential goes over plain HTTP, even with insecure-skip-tls-verify', async () => {
  const warnings = [];
  const content = owner({ server: world.gateway.url, 'insecure-skip-tls-verify': true });
  expect((await accessTo(content, (text) => warnings.push(text))).headers).toEqual({});
  expect(warnings).toEqual([expect.stringMatching(/is plain HTTP, so the credential is not sent/)]);
});

test('an unknown field is warned of by name', async () => {
  const { code, stderr } = await runSluice(argsFor(config({ token: world.tokens.owner, asGroups: ['a'] })));
  expect([code, stderr]).toEqual([
    0,
    expect.stringMatching(/^warning: .*user "u": asGroups is not a known field.*\n$/),
  ]);
});

test('a CA that is only the intermediate is trusted', async () => {
  const issuer = certificate('intermediate', { issuer: certificate('root'), isCa: true });
  const server = createServer(certificate('server', { issuer, names: ['127.0.0.1'] }), (_, response) =>
    response.end('{"ok":1}'),
  );
  world.own({ stop: () => server.close().closeAllConnections() });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const kubeconfig = save(
    owner({
      server: `https://127.0.0.1:${server.address().port}`,
      'certificate-authority-data': btoa(issuer.cert),
    }),
  );
  expect(await new Client({ kubeconfig }).describe(app)).toEqual({ ok: 1 });
});

describe('an exec plugin', () => {
  /** A client whose plugin runs `script` first, and a count of its runs. */
  function counted(script, status) {
    const runs = save('');
    const content = execOf(
      `T=${world.tokens.owner}; RUNS=${runs}\n${script}\nprintf x >> $RUNS\n${printCredential({ token: '$T', ...status })}`,
    );
    return {
      client: new Client({ kubeconfig: save(content) }),
      runs: () => readFileSync(runs).length,
      ref: { name: app.name },
    };
  }

  test('shows its prompt while it waits', async () => {
    const signedIn = join(world.folder, 'signed-in');
    const wait = `for i in $(seq 300); do [ -e ${signedIn} ] && break; sleep 0.1; done; [ -e ${signedIn} ] || exit 1`;
    const sluice = startSluice(
      argsFor(execOf(`echo Sign in >&2\n${wait}\n${printCredential({ token: world.tokens.owner })}`)),
    );
    await sluice.waitFor(/Sign in/);
    write(world.folder, 'signed-in', '');
    expect(await sluice.exited).toBe(0);
  });

  test.runIf(process.platform === 'linux' && findProgram('script')).each([
    ['IfAvailable', 0],
    ['Never', 1],
  ])('has the terminal or not, with interactiveMode %s', async (interactiveMode, code) => {
    const args = argsFor(
      execOf(`[ -t 0 ] || exit 1\n${printCredential({ token: world.tokens.owner })}`, { interactiveMode }),
    );
    const command = [process.execPath, CLI, ...args].join(' ');
    expect((await run(findProgram('script'), ['-qec', command, '/dev/null'])).code).toBe(code);
  });

  test('runs once for a token with no expiry', async () => {
    const { client, runs, ref } = counted('');
    await Promise.all([client.describe(ref), client.describe(ref)]);
    await client.describe(ref);
    expect(runs()).toBe(1);
  });

  test('runs again when its token has expired', async () => {
    const { client, runs, ref } = counted('', { expirationTimestamp: '2001-01-01T00:00:00Z' });
    await client.describe(ref);
    await client.describe(ref);
    expect(runs()).toBe(2);
  });

  test('runs once more after a 401, and the call succeeds', async () => {
    const { client, runs, ref } = counted('[ -s $RUNS ] || T=revoked');
    await client.describe(ref);
    expect(runs()).toBe(2);
  });

  test('runs no third time if the new token is refused too', async () => {
    const { client, runs, ref } = counted('T=revoked$$');
    await expect(client.describe(ref)).rejects.toMatchObject({ status: 401 });
    expect(runs()).toBe(2);
  });

  test('does not run again for the app’s own 401', async () => {
    const { client, runs } = counted('');
    const { name, workload } = await world.add();
    workload.handle = (_, response) => response.writeHead(401).end();
    await expect(client.call({ name }, 'api')).rejects.toMatchObject({ status: 401 });
    expect(runs()).toBe(1);
  });
});

describe('a proxy', () => {
  test.each(['http', 'socks5'])('of the kind %s carries a port-forward', async (scheme) => {
    const proxy = world.own(await startProxy(scheme));
    const tcp = await startTcp(world);
    const { name } = await world.add({ backends: [{ ...app.workload, tcpPort: tcp.port }] });
    const forward = await new Client({ kubeconfig: save(owner({ 'proxy-url': proxy.url })) }).portForward(
      { name },
      { port: 0 },
    );
    const socket = connect(Number(forward.address.split(':').at(-1)), '127.0.0.1');
    socket.write('ping');
    const [echo] = await once(socket, 'data');
    socket.destroy();
    await forward.close();
    expect([String(echo), proxy.asked.length > 1]).toEqual(['ping', true]);
  });

  test('may itself speak TLS', async () => {
    const ca = certificate('ca');
    const proxy = world.own(
      await startProxy('https', certificate('proxy', { issuer: ca, names: ['127.0.0.1'] })),
    );
    const { code } = await runSluice(argsFor(owner({ 'proxy-url': proxy.url })), {
      env: { NODE_EXTRA_CA_CERTS: save(ca.cert) },
    });
    expect([code, proxy.asked.length > 0]).toEqual([0, true]);
  });

  test('of the kind socks5 that refuses is named, without the password', async () => {
    const proxy = world.own(await startProxy('socks5'));
    const result = await runSluice(argsFor(owner({ 'proxy-url': proxy.url.replace('me:', 'you:') })));
    expectCommandError(result, /failed: the proxy 127.0.0.1:\d+: Socks5 Authentication failed$/m);
  });

  test('that refuses is named, without the password', async () => {
    const proxy = world.own(await startProxy());
    const result = await runSluice(argsFor(owner({ 'proxy-url': proxy.url.replace('me:', 'you:') })));
    expectCommandError(result, /failed: the proxy 127.0.0.1:\d+: answered 407/);
  });

  test('in HTTPS_PROXY is the client’s, and never the gateway’s', async () => {
    vi.stubEnv('HTTPS_PROXY', 'proxy.invalid:3128');
    const content = owner({ server: 'https://api.invalid' });
    expect((await accessTo(content)).proxy.host).toBe('proxy.invalid:3128');
    expect((await Kubeconfig.forGateway(save(content), () => {}).access()).proxy).toBeUndefined();
  });

  test.each([
    ['localhost', '', false],
    ['127.0.0.2', '', false],
    ['[::1]', '', false],
    ['a.test', '*', false],
    ['a.test', 'b.test, A.test', false],
    ['x.a.test', 'a.test', false],
    ['xa.test', 'a.test', true],
    ['a.test', '.a.test', true],
    ['x.a.test', '*.a.test', false],
    ['a.test', 'a.test:443', false],
    ['a.test:6443', 'a.test:443', true],
    ['10.1.2.3', '10.0.0.0/8', false],
    ['11.1.2.3', '10.0.0.0/8,11.0.0.0/99', true],
    ['[fd00::1]', 'fd00::/8', false],
  ])('for %s with NO_PROXY="%s" is used: %s', (host, NO_PROXY, isUsed) => {
    const proxy = proxyFromVariables(new URL(`https://${host}`), { https_proxy: 'proxy:1', NO_PROXY });
    expect(proxy !== undefined).toBe(isUsed);
  });
});
