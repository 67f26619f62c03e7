import { once } from 'node:events';
import { connect, createServer } from 'node:tls';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { kubeconfigOf } from '../support/cluster/kubeconfig.js';
import { startGateway } from '../support/gateway/gateway.js';
import { certificate } from '../support/net/certificates.js';
import { head } from '../support/net/http.js';
import { scratch, write } from '../support/processes.js';

const issuer = certificate('ca');
const identity = certificate('server', { issuer, names: ['127.0.0.1'] });
const answer = (status, body) =>
  `HTTP/1.1 ${status}\r\nConnection: close\r\nContent-Length: ${body.length}\r\n\r\n${body}`;

/** A control plane that refuses every PUT, and closes without reading its body. */
const api = createServer(identity, (socket) =>
  socket
    .on('error', () => {})
    .once('data', (chunk) => {
      if (`${chunk}`.startsWith('PUT'))
        socket.pause().write(answer('413 Large', 'big'), () => socket.destroy());
      else socket.end(answer('200 OK', '{"status": {"userInfo": {"username": "dev"}}}'));
    }),
);
let gateway;

beforeAll(async () => {
  await once(api.listen(0, '127.0.0.1'), 'listening');
  const folder = scratch();
  const server = `https://127.0.0.1:${api.address().port}/clusters/provider`;
  const cluster = { server, 'certificate-authority-data': btoa(issuer.cert) };
  const tls = { certFile: write(folder, 'crt', identity.cert), keyFile: write(folder, 'key', identity.key) };
  gateway = await startGateway({
    listen: { port: 0, tls },
    frontDoor: true,
    kubernetes: { kubeconfig: write(folder, 'config', kubeconfigOf(cluster, { token: 'own' })), kcp: true },
  });
});
afterAll(() => Promise.all([gateway.stop(), api.close()]));

test('a 413 from a server that closes without reading the body reaches the caller, with TLS on both sides', async () => {
  const body = Buffer.alloc(4 << 20);
  const statuses = [];
  for (let round = 0; round < 20; round++) {
    const caller = connect({ host: '127.0.0.1', port: gateway.port, ca: issuer.cert }).on('error', () => {});
    caller.write(head('PUT', '/api/v1/namespaces/a/configmaps/b', 'mine', { 'Content-Length': body.length }));
    caller.write(body);
    const [bytes] = await once(caller, 'data');
    caller.destroy();
    statuses.push(`${bytes}`.split(' ')[1]);
  }
  expect(statuses).toEqual(Array(20).fill('413'));
});
