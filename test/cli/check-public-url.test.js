import { once } from 'node:events';
import { createServer } from 'node:https';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startGateway } from '../support/gateway/gateway.js';
import { tokenSettings } from '../support/gateway/tokens.js';
import { certificate } from '../support/net/certificates.js';
import { send } from '../support/net/http.js';
import { freePort, runSluice, scratch, write } from '../support/processes.js';

const folder = scratch();
const ca = certificate('ca');
const own = certificate('gateway', { issuer: ca, names: ['sluice.sluice.svc'] });
const settings = {
  files: { directory: scratch() },
  admin: { port: 0 },
  listen: {
    port: 0,
    tls: { certFile: write(folder, 'tls.crt', own.cert), keyFile: write(folder, 'tls.key', own.key) },
  },
  tokens: tokenSettings(),
};
const publicCaFile = write(folder, 'ca.crt', ca.cert);
const urlAt = (port) => `https://127.0.0.1:${port}`;
let gateway;

beforeAll(async () => {
  gateway = await startGateway(settings);
});
afterAll(() => gateway?.stop());

/** The exit code, and the line about the address. */
async function check(port, changes) {
  const config = write(scratch(), 'gateway.json', {
    ...settings,
    publicUrl: urlAt(port),
    publicCaFile,
    ...changes,
  });
  const { code, stdout } = await runSluice(['check', '--config', config]);
  return [code, stdout.match(/^\w+ +public-url .*/m)?.[0]];
}
const gives = (code, line) => [code, expect.stringMatching(line)];

async function startOther({ onTestFinished }, handle, { cert, key } = own) {
  const server = createServer({ cert, key }, handle).listen(0, '127.0.0.1');
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, 'listening');
  return server.address().port;
}

describe.concurrent('at publicUrl, check', () => {
  test('finds this gateway, by its CA and the name in its certificate', async () => {
    expect(await check(gateway.port)).toEqual(gives(0, /^ok .* leads to this gateway/));
  });

  test('names a gateway with another key', async () => {
    expect(await check(gateway.port, { tokens: tokenSettings() })).toEqual(gives(1, /lacks this one's key/));
  });

  test('names a CA that callers are not handed', async () => {
    expect(await check(gateway.port, { publicCaFile: undefined })).toEqual(
      gives(1, /not trusted: .*Fix: .*publicCaFile/),
    );
  });

  test('names a certificate for another name', async (context) => {
    const port = await startOther(
      context,
      () => {},
      certificate('edge', { issuer: ca, names: ['edge.example'] }),
    );
    expect(await check(port)).toEqual(gives(1, /certificate for another name/));
  });

  test('names a port in plain HTTP', async () => {
    expect(await check(new URL(gateway.adminUrl).port)).toEqual(
      gives(1, /does not complete a TLS handshake/),
    );
  });

  test.for([200, 401, 502])('names another server that answers %d', async (status, context) => {
    const port = await startOther(context, (_request, response) =>
      response.writeHead(status).end('<h1>has expired'),
    );
    expect(await check(port)).toEqual(gives(1, /something other than a gateway/));
  });

  test('gives that server no token that works', async (context) => {
    let authorization;
    const port = await startOther(context, ({ headers }, response) => {
      authorization = headers.authorization;
      response.end();
    });
    await check(port);
    const options = { headers: { authorization }, ca: ca.cert, servername: 'sluice.sluice.svc' };
    const { json } = await send(
      urlAt(gateway.port),
      '/apis/subresources.sluice.dev/v1alpha1/instances/a',
      options,
    );
    expect(json).toMatchObject({ code: 401, message: 'this Sluice token has expired' });
  });

  test('only warns of an address that it cannot reach', async () => {
    expect(await check(await freePort())).toEqual(
      gives(0, /^warn .*cannot be reached from here.*ECONNREFUSED/),
    );
  });

  test('tries nothing without a usable CA file', async () => {
    const changes = { publicCaFile: write(scratch(), 'empty', '') };
    expect(await check(gateway.port, changes)).toEqual(gives(1, /^skip /));
  });
});
