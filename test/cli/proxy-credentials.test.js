import { beforeAll, describe, expect, test } from 'vitest';
import { kubeconfigOf, plugin, printCredential } from '../support/cluster/kubeconfig.js';
import { makeToken, revokeToken, tokenSettings } from '../support/gateway/tokens.js';
import { useFilesWorld } from '../support/gateway/use-world.js';
import { startLocalProxy } from '../support/local-proxy.js';
import { certificate } from '../support/net/certificates.js';
import { startProxy } from '../support/net/proxy.js';
import { freePort, scratch, until, write } from '../support/processes.js';

const world = useFilesWorld({ tokens: tokenSettings(), identitySeconds: 7200 });
const save = (content) => write(scratch(), 'file', content);
let app;
beforeAll(async () => {
  app = await world.add();
});

/** The record of a new call through the proxy. A read that succeeds would leave none. */
async function recordOf(proxy, gateway = world.gateway) {
  const id = (await proxy.send('/', { method: 'POST' })).headers['x-request-id'];
  return until(() => gateway.records().find((record) => record.id === id), 10_000);
}

describe('with a gateway that makes tokens', () => {
  /** Stands before the gateway, and keeps each token that is made. */
  async function startSpy(marks = {}) {
    const spy = Object.assign(await world.workload(), { made: [] });
    spy.handle = async (request, response) => {
      const { url, method, headers } = request;
      const body = Buffer.concat(await request.toArray());
      const answer = await world.send(url, { method, headers, body, token: undefined });
      if (answer.status === 201) spy.made.push(answer.json);
      response.writeHead(answer.status, { ...answer.headers, ...marks }).end(answer.bytes);
    };
    const env = world.env({ SLUICE_SERVER: `http://127.0.0.1:${spy.port}` });
    await (await startLocalProxy(world, [app.name], env)).send('/');
    return spy;
  }

  test('a call has a token for that object and verb, as long as the gateway allows', async () => {
    const { made, requests } = await startSpy();
    const spec = { resource: 'instances', name: app.name, verbs: ['proxy'], expirationSeconds: 7200 };
    expect(made.map(({ spec }) => spec)).toEqual([spec]);
    expect(requests.at(-1).headers.authorization).toBe(`Bearer ${made[0].status.token}`);
  });

  test('a --server that is an API server gets no Sluice token', async () => {
    const { requests } = await startSpy({ 'Audit-ID': '1' });
    expect(requests.at(-1).headers.authorization).toBe(`Bearer ${world.tokens.owner}`);
  });

  test('a token is replaced before it ends', async () => {
    const gateway = await world.addGateway({ identitySeconds: 10 });
    const proxy = await startLocalProxy(world, [app.name], world.env({ SLUICE_SERVER: gateway.url }));
    const { tokenId } = await recordOf(proxy, gateway);
    const before = gateway.records().length;
    await until(async () => (await recordOf(proxy, gateway)).tokenId !== tokenId);
    expect(
      gateway
        .records()
        .slice(before)
        .map(({ status }) => status),
    ).not.toContain(401);
  });

  test('a token that is revoked is replaced, and the call succeeds', async () => {
    const proxy = await startLocalProxy(world, [app.name]);
    const { tokenId } = await recordOf(proxy);
    expect((await revokeToken(world, tokenId)).status).toBe(200);
    expect(await recordOf(proxy)).toMatchObject({ status: 200, tokenId: expect.not.stringMatching(tokenId) });
  });

  test('an object that is made again is served', async () => {
    const withUid = (uid) => ({ edit: ({ instance }) => Object.assign(instance.metadata, { uid }) });
    const { name } = await world.add(withUid('first'));
    const proxy = await startLocalProxy(world, [name]);
    await world.add({ name, ...withUid('second') });
    expect((await proxy.send('/')).status).toBe(200);
  });

  test('calls that are denied do not each ask for a token', async () => {
    const gateway = await world.addGateway();
    const env = world.env({ SLUICE_SERVER: gateway.url, SLUICE_TOKEN: world.tokens.reader });
    const proxy = await startLocalProxy(world, [app.name], env);
    for (let count = 0; count < 20; count++)
      expect((await proxy.send('/', { method: 'POST' })).status).toBe(403);
    await recordOf(proxy, gateway);
    expect(gateway.stdout.match(/madeTokenId/g).length).toBeLessThan(10);
  });

  test("the user's own Sluice token is used as it is", async () => {
    const { token, id } = await makeToken(world, { name: app.name });
    const proxy = await startLocalProxy(world, [app.name], world.env({ SLUICE_TOKEN: token }));
    expect(await recordOf(proxy)).toMatchObject({ status: 200, tokenId: id });
  });
});

describe('with a kubeconfig', () => {
  const issuer = certificate('ca');
  const tlsOf = (signer, name) => {
    const { cert, key } = certificate('gateway', { issuer: signer, names: [name] });
    return { certFile: save(cert), keyFile: save(key) };
  };
  const addGateway = (tls, port = 0) => world.addGateway({ listen: { port, tls }, tokens: undefined });
  const trusted = { 'certificate-authority-data': btoa(issuer.cert) };
  const start = (cluster, user = { token: world.tokens.owner }, folder = scratch()) => {
    const file = write(folder, 'kubeconfig', kubeconfigOf({ ...trusted, ...cluster }, user));
    return startLocalProxy(world, [app.name, '--kubeconfig', file]);
  };
  const statusesOf = async (proxy) => [
    (await proxy.send('/')).status,
    await proxy.openWebSocket('/').then(
      () => 101,
      ({ status }) => status,
    ),
  ];
  let gateway;
  beforeAll(async () => {
    gateway = await addGateway(tlsOf(issuer, 'gateway.test'));
  });

  test('its CA and its tls-server-name are used', async () => {
    const proxy = await start({ server: gateway.url, 'tls-server-name': 'gateway.test' });
    expect(await statusesOf(proxy)).toEqual([200, 101]);
  });

  test.each(['http', 'socks5'])('its %s proxy is used', async (scheme) => {
    const { url } = world.own(await startProxy(scheme));
    const proxy = await start({ server: `https://gateway.test:${gateway.port}`, 'proxy-url': url });
    expect(await statusesOf(proxy)).toEqual([200, 101]);
  });

  test('a server whose certificate is no longer trusted gets no call', async () => {
    const port = await freePort();
    const first = await addGateway(tlsOf(issuer, '127.0.0.1'), port);
    const proxy = await start({ server: first.url });
    await first.stop();
    await addGateway(tlsOf(certificate('other'), '127.0.0.1'), port);
    expect(await statusesOf(proxy)).toEqual([502, 502]);
    await proxy.waitFor(/^error: .*certificate/m);
  });

  test("a plugin's credential that is refused is replaced, and the call succeeds", async () => {
    const folder = scratch();
    const [before, after] = ['first-token-of-alice', 'second-token-of-alice'];
    const tokenFile = write(folder, 'token', before);
    const users = [{ name: 'alice', tokenFile, rules: [{ resources: ['*'], verbs: ['get'] }] }];
    const files = { directory: `${world.folder}/manifests`, users };
    const listen = { port: 0, tls: tlsOf(issuer, '127.0.0.1') };
    const own = await world.addGateway({ files, listen, tokens: undefined });
    const exec = plugin(folder, `token=$(cat ${tokenFile})\n${printCredential({ token: '$token' })}`);
    const proxy = await start({ server: own.url }, { exec }, folder);
    write(folder, 'token', after);
    await until(async () => {
      expect((await proxy.send('/')).status).toBe(200);
      return own.stdout.includes('"status":401');
    });
  });
});
