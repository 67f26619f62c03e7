import { type ChildProcess, spawn } from 'node:child_process';
import { basename } from 'node:path';
import { isatty } from 'node:tty';
import { jsonIn, textAt } from '../contract/dot-path.js';
import { clock } from '../support/clock.js';
import type { Cluster } from './cluster.js';
import type { Credential, CredentialProvider } from './credential-cache.js';
import { isKeyPair } from './pem.js';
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
export const EXEC_V1 = 'client.authentication.k8s.io/v1';
const EXEC_V1BETA1 = `${EXEC_V1}beta1`;
const MAX_OUTPUT_BYTES = 1024 * 1024;
const UNATTENDED_MS = 60_000;
const SIGN_IN_MS = 15 * 60_000;

/** The plugin that a user's `exec` describes. With `isAttended`, a person may be signing in at the terminal. */
export function execProvider(exec: Section, cluster: Cluster, isAttended: boolean): CredentialProvider {
  exec.warnOfFieldsOtherThan(FIELDS);
  const apiVersion = exec.text('apiVersion');
  if (apiVersion !== EXEC_V1 && apiVersion !== EXEC_V1BETA1)
    throw exec.error('apiVersion', `must be ${EXEC_V1} or ${EXEC_V1BETA1}`);
  const mode = exec.text('interactiveMode') ?? (apiVersion === EXEC_V1BETA1 ? 'IfAvailable' : '');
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

  const [command, args, installHint] = [commandOf(exec), exec.texts('args'), exec.text('installHint')];
  return {
    id: JSON.stringify([command, args, env]),
    async fetch() {
      if (mode === 'Always' && !interactive)
        throw exec.error('interactiveMode', 'is Always, but the plugin can have no terminal');
      const child = spawn(command, args, {
        env: { ...process.env, ...env },
        // Its stderr is ours, so that a prompt shows at once.
        stdio: [interactive ? 'inherit' : 'ignore', 'pipe', 'inherit'],
      });
      return credentialIn(await outputOf(child, isAttended ? SIGN_IN_MS : UNATTENDED_MS, installHint), exec);
    },
  };
}

/** A bare name is looked up in PATH. */
function commandOf(exec: Section): string {
  const [written, path] = [exec.text('command'), exec.path('command')];
  if (!written || !path) throw exec.error('command', 'is missing');
  return basename(written) === written ? written : path;
}

/** The JSON that a plugin prints, which is never quoted. */
function outputOf(child: ChildProcess, timeoutMs: number, installHint: string | undefined): Promise<unknown> {
  return new Promise((resolve, reject) => {
    const fail = (problem: string): void => {
      clock.clear(timer);
      child.kill('SIGKILL');
      child.stdout?.destroy();
      reject(new Error(`the credential plugin ${child.spawnfile} ${problem}`));
    };
    const timer = clock.setTimeout(fail, timeoutMs, `gave no answer in ${timeoutMs / 1000} s`).unref();
    const chunks: Buffer[] = [];
    let bytes = 0;
    child.on('error', ({ code }: NodeJS.ErrnoException) => {
      if (code === 'ENOENT') fail(`was not found${installHint ? `. ${installHint}` : ''}`);
      else fail(`cannot be run (${code})`);
    });
    child.stdout?.on('data', (chunk: Buffer) => {
      chunks.push(chunk);
      bytes += chunk.length;
      if (bytes > MAX_OUTPUT_BYTES) fail('printed more than 1 MiB');
    });
    child.on('close', (code, signal) => {
      clock.clear(timer);
      const output = jsonIn(Buffer.concat(chunks).toString());
      if (code !== 0) fail(`failed with ${signal ?? `exit code ${code}`}`);
      else if (output === undefined) fail('did not print JSON');
      else resolve(output);
    });
  });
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
