import { resolve } from 'node:path';
import type { ClientFlags } from '../connect.js';
import { ownCommand } from '../own-command.js';

/** Without its native part, ssh2 is fast only with these. */
export const CIPHERS = ['aes128-gcm@openssh.com', 'aes256-gcm@openssh.com'] as const;

const isWindows = process.platform === 'win32';
const NO_FILE = isWindows ? 'NUL' : '/dev/null';

/** What ssh needs beside its `ProxyCommand`. Each also keeps out what the user has set for all hosts. */
export const SSH_OPTIONS = [
  // The server is a child of ssh, so its key proves nothing, and is new each time.
  'StrictHostKeyChecking no',
  `UserKnownHostsFile ${NO_FILE}`,
  `GlobalKnownHostsFile ${NO_FILE}`,
  'LogLevel ERROR',
  'HostKeyAlgorithms ecdsa-sha2-nistp256',
  `Ciphers ${CIPHERS.join(',')}`,
  // A shared connection would stay with the cluster and the user that it began with.
  'ControlPath none',
  'ForwardAgent no',
  'ForwardX11 no',
];

/** A token is never among them: other users can read a command line. */
const FLAGS = [
  'server',
  'workspace',
  'certificateAuthority',
  'tlsServerName',
  'kubeconfig',
  'context',
  'route',
  'namespace',
  'component',
  'container',
  'replica',
] as const;
const PATH_FLAGS = ['certificateAuthority', 'kubeconfig'];

/** With no `target`, it is for whichever host ssh is given. */
export function proxyCommand(flags: ClientFlags, target?: string): string {
  const given = FLAGS.flatMap((key) => {
    const value = flags[key];
    const flag = key.replace(/[A-Z]/g, '-$&').toLowerCase();
    return value ? [`--${flag}=${PATH_FLAGS.includes(key) ? resolve(value) : value}`] : [];
  });
  const words = [...ownCommand(), 'ssh', '--stdio', ...given, '--'].map(asWord);
  return [...words, target === undefined ? quoted('%h') : asWord(target)].join(' ');
}

/** ssh expands `%`, and a shell then reads the line. */
function asWord(text: string): string {
  if (/\p{Cc}/u.test(text)) throw new Error(`${JSON.stringify(text)} has a control character`);
  return (/^[-\w./:=@]+$/.test(text) ? text : quoted(text)).replaceAll('%', '%%');
}

/** Windows starts a `ProxyCommand` with no shell. */
function quoted(text: string): string {
  return isWindows ? `"${text.replaceAll('"', '\\"')}"` : singleQuoted(text);
}

export function singleQuoted(text: string): string {
  return `'${text.replaceAll("'", "'\\''")}'`;
}
