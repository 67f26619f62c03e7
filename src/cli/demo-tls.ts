import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { type AddressInfo, connect } from 'node:net';
import { pipeline } from 'node:stream';
import { createServer } from 'node:tls';
import { generate } from 'selfsigned';
import { kubeconfigText } from '../kube/write-kubeconfig.js';
import { viewPath } from '../protocol/pod-view.js';

/** kubectl sends no token over plain HTTP. This puts TLS before the demo's gateway, and writes a kubeconfig for it. */
export async function serveKubectl(gatewayUrl: string, token: string, kubeconfigFile: string): Promise<void> {
  const { cert, private: key } = await generate([{ name: 'commonName', value: 'Sluice demo' }], {
    keyType: 'ec',
    algorithm: 'sha256',
    extensions: [{ name: 'subjectAltName', altNames: [{ type: 7, ip: '127.0.0.1' }] }],
  });
  const { hostname: host, port } = new URL(gatewayUrl);
  const options = { allowHalfOpen: true, noDelay: true };
  const server = createServer({ cert, key, ...options }, (socket) =>
    pipeline(socket, connect({ host, port: Number(port), ...options }), socket, () => {}),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const cluster = {
    server: `https://127.0.0.1:${(server.address() as AddressInfo).port}${viewPath('instances')}`,
    'certificate-authority-data': btoa(cert),
  };
  writeFileSync(kubeconfigFile, kubeconfigText({ name: 'sluice', cluster, user: { token } }), {
    mode: 0o600,
  });
}
