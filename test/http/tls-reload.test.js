import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { useFilesWorld } from '../support/gateway/use-world.js';
import { certificate } from '../support/net/certificates.js';
import { openWebSocket, send } from '../support/net/http.js';
import { scratch, write } from '../support/processes.js';

const world = useFilesWorld();
let app;
let first;
let second;
beforeAll(async () => {
  app = await world.add();
  [first, second] = ['first', 'second'].map((name) => {
    const issuer = certificate(name);
    return { ca: issuer.cert, ...certificate('gateway', { issuer, names: ['127.0.0.1'] }) };
  });
});

/** A gateway that starts with the first certificate. */
async function startTls() {
  const { owner: token } = world.tokens;
  const folder = scratch();
  const tls = {
    certFile: write(folder, 'tls.crt', first.cert),
    keyFile: write(folder, 'tls.key', first.key),
  };
  const gateway = await world.addGateway({ listen: { port: 0, tls } });
  onTestFinished(() => gateway.stop());
  const protocolWith = ({ ca }) =>
    send(gateway.url, app.at('/api'), { token, ca }).then(
      ({ json }) => json.headers['x-forwarded-proto'],
      () => {},
    );
  const connect = () => openWebSocket(gateway.url, app.at('/proxy'), { token, ca: first.ca });
  return { folder, gateway, protocolWith, connect };
}

test('a certificate that does not match its key is passed over until the key follows', async () => {
  const { folder, gateway, protocolWith } = await startTls();
  write(folder, 'tls.crt', second.cert);
  await gateway.waitFor(/keeping the last TLS certificate/);
  expect(await protocolWith(first)).toBe('https');
  write(folder, 'tls.key', second.key);
  await expect.poll(() => protocolWith(second)).toBe('https');
});

test('a new certificate is taken without dropping a stream', async () => {
  const { folder, protocolWith, connect } = await startTls();
  const socket = await connect();
  write(folder, 'tls.crt', second.cert);
  write(folder, 'tls.key', second.key);
  await expect.poll(() => protocolWith(second)).toBe('https');
  socket.send('still here');
  await expect.poll(() => socket.messages).toEqual(['still here']);
});
