import { mkdirSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { replaceFile } from '../../support/replace-file.js';
import type { ClientFlags } from '../connect.js';
import { printWarning } from '../terminal.js';
import { isSuffix } from './host.js';
import { proxyCommand, SSH_OPTIONS } from './options.js';

const BYTE_ORDER_MARK = /^\xEF\xBB\xBF/;

interface Flags extends ClientFlags {
  readonly save?: boolean;
  readonly suffix: string;
}

export function sshConfig(flags: Flags): void {
  const { suffix, save, server, token } = flags;
  if (!isSuffix(suffix))
    throw new Error('--suffix must be "sluice", or begin with "sluice-", as in sluice-prod');
  if (token && token !== process.env.SLUICE_TOKEN)
    throw new Error(
      'a token is not written into an SSH config; set SLUICE_TOKEN where ssh runs, or use a kubeconfig',
    );
  // What a variable says, it says again when ssh runs.
  const unlessSet = (value: string | undefined, name: string) =>
    value === process.env[name] ? undefined : value;
  const own = {
    server: unlessSet(server, 'SLUICE_SERVER'),
    workspace: unlessSet(flags.workspace, 'SLUICE_WORKSPACE'),
  };
  const lines = blockOf(suffix, proxyCommand({ ...flags, ...own }));
  if (!save) {
    console.log(lines.join('\n'));
    return;
  }
  const folder = join(homedir(), '.ssh');
  const file = join(folder, 'config');
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  // As latin1, bytes of any encoding stay as they are.
  const bytes = lines.map((line) => Buffer.from(line).toString('latin1'));
  replaceFile(file, (text) => withBlock(file, text, bytes), 'latin1');
  console.log(`Saved the hosts *.${suffix} in ${file}. Try: ssh NAME.NAMESPACE.${suffix}`);
}

function blockOf(suffix: string, command: string): string[] {
  return [
    `# Begin *.${suffix}: \`sluice ssh-config --save\` rewrites these lines.`,
    '# A name with a quote in it would leave the quotes of the command below.',
    `Host "*'*.${suffix}"`,
    '  ProxyCommand false',
    `Host *.${suffix}`,
    ...[`ProxyCommand ${command}`, ...SSH_OPTIONS].map((option) => `  ${option}`),
    '# What follows is for all hosts again.',
    'Host *',
    `# End *.${suffix}`,
  ];
}

/** The block goes first, since ssh takes the first value that it finds for each option. */
function withBlock(file: string, text: string, block: readonly string[]): string {
  if (text.includes('\0')) throw new Error(`${file} is not in UTF-8, so ssh cannot read it`);
  if (BYTE_ORDER_MARK.test(text))
    printWarning(`the byte-order mark of ${file} is removed, since ssh refuses one`);
  const lines = text.replace(BYTE_ORDER_MARK, '').split(/(?<=\n)/);
  const [first = '', last = ''] = [block[0], block.at(-1)];
  const begin = lines.findIndex((line) => line.trim() === first);
  const end = lines.findIndex((line) => line.trim() === last);
  if (begin < 0 !== end < 0 || end < begin)
    throw new Error(`${file} has only a part of the block from "${first}" to "${last}"; remove that part`);
  const newline = text.includes('\r\n') ? '\r\n' : '\n';
  // The old block ended the `Host` before it, for the lines after it. Another block does that too.
  const isBetween = begin > 0 && end < lines.length - 1 && !lines[begin - 1]?.startsWith('# End *.sluice');
  if (begin >= 0) lines.splice(begin, end - begin + 1, ...(isBetween ? [`Host *${newline}`] : []));
  return block.join(newline) + newline + lines.join('');
}
