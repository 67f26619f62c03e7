import { chmodSync } from 'node:fs';
import { write } from '../processes.js';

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
