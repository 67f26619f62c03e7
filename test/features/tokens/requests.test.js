import { describe, expect, test } from 'vitest';
import { RULES } from '../../support/gateway/manifests.js';
import { makeToken, requestToken, TOKEN_REQUESTS, tokenSettings } from '../../support/gateway/tokens.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { BAD_TOKEN } from '../../support/gateway/world.js';
import { certificate } from '../../support/net/certificates.js';
import { send } from '../../support/net/http.js';
import { scratch, until, write } from '../../support/processes.js';

const tokens = tokenSettings();
const world = useFilesWorld({ tokens, identitySeconds: 900 }, { ...RULES, brief: RULES.owner });
const secondsOf = ({ expirationTimestamp }) => (Date.parse(expirationTimestamp) - Date.now()) / 1000;

test('a token starts with sluice_, and its status has no address unless there is a publicUrl', async () => {
  expect(await makeToken(world)).toEqual({
    token: expect.stringMatching(/^sluice_[\w-]+$/),
    id: expect.stringMatching(/^[a-z0-9-]+$/),
    expirationTimestamp: expect.stringMatching(/:\d\dZ$/),
  });
});

test('the answer has the spec, with its defaults', async () => {
  const { name } = await world.add();
  expect((await requestToken(world, { name })).json.spec).toEqual({
    resource: 'instances',
    name,
    expirationSeconds: 300,
  });
});

test('the default lifetime is identitySeconds if that is less', async () => {
  const gateway = await world.addGateway({ identitySeconds: 20 });
  expect((await requestToken(world, {}, { gateway })).json.spec.expirationSeconds).toBe(20);
});

test('a token never outlasts the JWT that made it', async () => {
  const exp = Math.floor(Date.now() / 1000) + 100;
  const token = ['{}', JSON.stringify({ exp }), 'x']
    .map((part) => Buffer.from(part).toString('base64url'))
    .join('.');
  write(world.folder, 'brief.token', token);
  await until(async () => (await requestToken(world, {}, { token })).status === 201);
  expect(Date.parse((await makeToken(world, {}, { token })).expirationTimestamp)).toBe(exp * 1000);
});

test('a token may last as long as identitySeconds', async () => {
  expect(secondsOf(await makeToken(world, { expirationSeconds: 900 }))).toBeGreaterThan(800);
});

test.each([
  [{ expirationSeconds: 4 }, 'from 5 to 900'],
  [{ expirationSeconds: 901 }, 'from 5 to 900'],
  [{ verbs: ['log'] }, 'need a name'],
  [{ namespace: 'team-a' }, 'need a name'],
  [{ resource: 'instances' }, 'need a name'],
  [{ name: 'edition', verbs: [] }, 'is empty'],
  [{ name: 'edition', verbs: ['logs'] }, 'has no verb "logs"'],
  [{ name: 'edition', verb: 'log' }, 'Unrecognized key'],
  [{ name: 'edition', namespace: 'team-a' }, 'spec.resource is required'],
  [{ name: '' }, 'not a valid Kubernetes name'],
  [{ name: '../x' }, 'not a valid Kubernetes name'],
])('%j is a 400 that says why', async (spec, cause) => {
  expect((await requestToken(world, spec)).json).toMatchObject({
    code: 400,
    message: expect.stringContaining(cause),
  });
});

test('fields outside spec do not give a token for everything', async () => {
  expect((await world.send(TOKEN_REQUESTS, { method: 'POST', body: { name: 'edition' } })).status).toBe(400);
});

test('a caller with no rights may ask for one', async () => {
  expect((await requestToken(world, {}, { token: world.tokens.nobody })).status).toBe(201);
});

test('a caller who may not get the object gets none for it', async () => {
  expect((await requestToken(world, { name: 'edition' }, { token: world.tokens.nobody })).status).toBe(403);
});

test('an unknown caller gets none', async () => {
  expect((await requestToken(world, {}, { token: `${BAD_TOKEN}x` })).status).toBe(401);
});

test('tokens cannot be listed', async () => {
  expect((await world.send(TOKEN_REQUESTS)).status).toBe(405);
});

test('the making of a token is recorded with its id', async () => {
  const { id } = await makeToken(world);
  await expect
    .poll(() => world.gateway.records().find(({ madeTokenId }) => madeTokenId === id))
    .toMatchObject({ user: 'owner', type: 'token', status: 201 });
});

describe('a gateway with no keys', () => {
  test('makes none', async () => {
    const gateway = await world.addGateway({ tokens: undefined });
    expect((await requestToken(world, {}, { gateway })).status).toBe(404);
  });

  test('says that it takes none', async () => {
    const { token } = await makeToken(world);
    const { json } = await send(world.gateways.at(-1).url, world.path('edition'), { token });
    expect(json).toMatchObject({ code: 401, message: expect.stringContaining('tokens.keyFiles') });
  });
});

describe('the public address', () => {
  const [ca, otherCa] = [certificate('ca'), certificate('other')];
  const own = certificate('gateway', { issuer: ca, names: ['sluice.sluice.svc', '127.0.0.1'] });
  const folder = scratch();
  const tls = { certFile: write(folder, 'tls.crt', own.cert), keyFile: write(folder, 'tls.key', own.key) };

  async function addressOf(publicUrl, pem) {
    const publicCaFile = pem && write(scratch(), 'ca.crt', pem);
    const { url, stop } = await world.addGateway({ listen: { port: 0, tls }, publicUrl, publicCaFile });
    const options = { method: 'POST', body: { spec: {} }, token: world.tokens.owner, ca: ca.cert };
    const { token, id, expirationTimestamp, ...address } = (await send(url, TOKEN_REQUESTS, options)).json
      .status;
    await stop();
    return address;
  }
  const dataOf = ({ cert }) => btoa(cert.replaceAll('\r', ''));

  test('comes alone if it has a public certificate', async () => {
    expect(await addressOf('https://sluice.test/')).toEqual({ server: 'https://sluice.test' });
  });

  test("comes with a name of the gateway's certificate if that is not for it", async () => {
    expect(await addressOf('https://192.0.2.1:8443', ca.cert)).toEqual({
      server: 'https://192.0.2.1:8443',
      certificateAuthorityData: dataOf(ca),
      tlsServerName: 'sluice.sluice.svc',
    });
  });

  test('comes with no name if the certificate is for it', async () => {
    expect((await addressOf('https://127.0.0.1', ca.cert)).tlsServerName).toBeUndefined();
  });

  test("comes with no name if the CA is a proxy's", async () => {
    expect((await addressOf('https://sluice.test', otherCa.cert)).tlsServerName).toBeUndefined();
  });

  test("never comes with a key that is in the CA's file", async () => {
    expect((await addressOf('https://127.0.0.1', ca.key + ca.cert)).certificateAuthorityData).toBe(
      dataOf(ca),
    );
  });

  test.each([
    [{ publicUrl: 'http://sluice.test' }, 'only on loopback'],
    [{ publicUrl: 'https://sluice.test/path' }, 'with no path'],
    [{ publicUrl: 'https://sluice.test', tokens: undefined }, 'needs tokens.keyFiles'],
    [{ publicCaFile: tls.certFile }, 'needs publicUrl'],
    [{ publicUrl: 'https://sluice.test', publicCaFile: tls.keyFile }, 'holds no certificate'],
  ])('that is set wrongly stops the start (%#)', async (settings, cause) => {
    await expect(world.addGateway(settings)).rejects.toThrow(cause);
  });
});
