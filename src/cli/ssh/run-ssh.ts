import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { constants } from 'node:os';
import type { ClientFlags } from '../connect.js';
import { proxyCommand, SSH_OPTIONS } from './options.js';

/** Runs the user's own ssh, which needs no config for this. */
export async function runSsh(target: string, words: readonly string[], flags: ClientFlags): Promise<void> {
  const options = [`ProxyCommand ${proxyCommand(flags, target)}`, ...SSH_OPTIONS];
  // Only for ssh's messages, and for the user's own settings for `*.sluice`.
  const host = `${target.replace(/\.sluice$/, '').replace(/^-|[^-\w.+]/g, '_')}.sluice`;
  const { server: SLUICE_SERVER, token: SLUICE_TOKEN, workspace: SLUICE_WORKSPACE } = flags;
  const ssh = spawn('ssh', [...options.flatMap((option) => ['-o', option]), '--', host, ...words], {
    stdio: 'inherit',
    env: { ...process.env, SLUICE_SERVER, SLUICE_TOKEN, SLUICE_WORKSPACE },
  });
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT'] as const)
    process.on(signal, () => ssh.kill(signal));
  const [code, signal] = await once(ssh, 'exit').catch((error: NodeJS.ErrnoException) => {
    throw error.code === 'ENOENT'
      ? new Error("there is no ssh on the PATH; install OpenSSH's client")
      : error;
  });
  process.exitCode = code ?? 128 + constants.signals[signal as NodeJS.Signals];
}
