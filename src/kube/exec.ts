import { basename } from 'node:path';
import { isatty } from 'node:tty';
import { textAt } from '../contract/dot-path.js';
import type { Cluster } from './cluster.js';
import type { Credential, CredentialProvider } from './credential-cache.js';
import { isKeyPair } from './pem.js';
import { runPlugin } from './plugin.js';
import type { Section } from './section.js';

const FIELDS = [
  'command',
  'args',
  'env',
  'apiVersion',
  'installHint',
  'provideClusterInfo',
  'interactiveMode',
];
const V1 = 'client.authentication.k8s.io/v1';
const V1BETA1 = `${V1}beta1`;
const UNATTENDED_MS = 60_000;
const SIGN_IN_MS = 15 * 60_000;

/** The plugin that a user's `exec` describes. With `isAttended`, a person may be signing in at the terminal. */
export function execProvider(exec: Section, cluster: Cluster, isAttended: boolean): CredentialProvider {
  exec.warnOfFieldsOtherThan(FIELDS);
  const apiVersion = exec.text('apiVersion');
  if (apiVersion !== V1 && apiVersion !== V1BETA1)
    throw exec.error('apiVersion', `must be ${V1} or ${V1BETA1}`);
  const mode = exec.text('interactiveMode') ?? (apiVersion === V1BETA1 ? 'IfAvailable' : '');
  if (!['Never', 'IfAvailable', 'Always'].includes(mode))
    throw exec.error('interactiveMode', 'must be Never, IfAvailable or Always');

  const interactive = mode !== 'Never' && isAttended && isatty(0);
  const spec = { interactive, cluster: exec.flag('provideClusterInfo') ? cluster.info : undefined };
  const env: Record<string, string> = {};
  for (const variable of exec.sections('env')) {
    const name = variable.text('name');
    if (!name) throw variable.error('name', 'is missing');
    env[name] = variable.text('value') ?? '';
  }
  env.KUBERNETES_EXEC_INFO = JSON.stringify({ kind: 'ExecCredential', apiVersion, spec });

  const plugin = {
    command: commandOf(exec),
    args: exec.texts('args'),
    env,
    interactive,
    installHint: exec.text('installHint'),
    timeoutMs: isAttended ? SIGN_IN_MS : UNATTENDED_MS,
  };
  return {
    id: JSON.stringify(plugin),
    async fetch() {
      if (mode === 'Always' && !interactive)
        throw exec.error('interactiveMode', 'is Always, but the plugin can have no terminal');
      return credentialIn(await runPlugin(plugin), exec);
    },
  };
}

/** A bare name is looked up in PATH. */
function commandOf(exec: Section): string {
  const [written, path] = [exec.text('command'), exec.path('command')];
  if (!written || !path) throw exec.error('command', 'is missing');
  return basename(written) === written ? written : path;
}

function credentialIn(output: unknown, exec: Section): Credential {
  if (textAt(output, 'apiVersion') !== exec.text('apiVersion'))
    throw exec.error('apiVersion', 'is not the one that the plugin answered in');
  const status = (key: string): string | undefined => textAt(output, `status.${key}`)?.trim() || undefined;
  const [token, cert, key] = [status('token'), status('clientCertificateData'), status('clientKeyData')];
  if ((cert || key) && !isKeyPair(cert ?? '', key ?? ''))
    throw exec.error('command', 'printed a certificate and a key that are not a pair in PEM');
  if (!token && !cert) throw exec.error('command', 'printed no status.token and no certificate');
  return { token, cert, key, expiresAt: Date.parse(status('expirationTimestamp') ?? '') };
}
