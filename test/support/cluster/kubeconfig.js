import { chmodSync } from 'node:fs';
import { certificate } from '../net/certificates.js';
import { findProgram, scratch, start, write } from '../processes.js';

export const EXEC_V1 = 'client.authentication.k8s.io/v1';

export const kubeconfigOf = (cluster, user) => ({
  apiVersion: 'v1',
  kind: 'Config',
  'current-context': 'test',
  contexts: [{ name: 'test', context: { cluster: 'c', user: 'u' } }],
  clusters: [{ name: 'c', cluster }],
  users: [{ name: 'u', user }],
});

/** The shell command that prints an ExecCredential. The shell fills in any `$variable` in `status`. */
export const printCredential = (status) =>
  `cat <<END\n${JSON.stringify({ apiVersion: EXEC_V1, kind: 'ExecCredential', status })}\nEND`;

let plugins = 0;

/** Writes a shell script, and gives the `exec` block that names it, for a kubeconfig in `folder`. */
export function plugin(folder, script, fields) {
  const command = `./bin/plugin-${++plugins}`;
  chmodSync(write(folder, command, `#!/bin/sh\n${script}\n`), 0o755);
  return { apiVersion: EXEC_V1, interactiveMode: 'IfAvailable', command, ...fields };
}

/** A kubeconfig's credential goes only over TLS. This adds such a gateway, and gives the `cluster` that leads to it. */
export async function addTlsGateway(world) {
  const issuer = certificate('ca');
  const { cert, key } = certificate('gateway', { issuer, names: ['127.0.0.1'] });
  const folder = scratch();
  const tls = { certFile: write(folder, 'crt', cert), keyFile: write(folder, 'key', key) };
  const { url } = await world.addGateway({ listen: { port: 0, tls } });
  return { server: url, 'certificate-authority-data': btoa(issuer.cert) };
}

/** Runs `kubectl proxy` with that file, and gives its URL. */
export async function startKubectlProxy(world, kubeconfig) {
  const proxy = world.own(start(findProgram('kubectl'), ['--kubeconfig', kubeconfig, 'proxy', '--port=0']));
  return `http://${(await proxy.waitFor(/127\.0\.0\.1:\d+/))[0]}`;
}
