import type { CommandInfo } from '../protocol/resumable.js';
import { type ClientFlags, connect } from './connect.js';
import { INTERRUPTED, interruption } from './exec.js';
import { joinStreams } from './join-streams.js';
import { printNotice, printTable, printWarning } from './terminal.js';

const MAX_SHOWN_LENGTH = 80;

export async function ps(target: string, flags: ClientFlags & { readonly output: string }): Promise<void> {
  const { client, ref } = await connect(target, flags);
  const commands = await client.listCommands(ref);
  if (flags.output === 'json') console.log(JSON.stringify(commands, null, 2));
  else if (commands.length === 0) printNotice(`You have no commands in ${ref.name}.`);
  else printTable([['ID', 'STATE', 'EXIT', 'STARTED', 'COMMAND'], ...commands.map(rowOf)]);
}

export async function attach(
  target: string,
  id: string,
  flags: ClientFlags & { readonly stdin?: boolean },
): Promise<void> {
  const signal = interruption();
  const { client, ref } = await connect(target, flags, signal);
  try {
    const command = await client.attach(ref, id.toLowerCase(), { signal, onWarning: printWarning });
    const { stdin = false } = flags;
    const takesKeys = command.tty && command.hasStdin;
    const streams = { stdin: stdin || takesKeys, endsStdin: stdin, tty: takesKeys && process.stdin.isTTY };
    const exitCode = await joinStreams(command, streams, signal);
    process.exitCode ??= exitCode;
  } catch (error) {
    if (!signal.aborted) throw error;
    printNotice(`The command was not ended; \`sluice kill\` does that.`);
    process.exitCode ??= INTERRUPTED;
  }
}

export async function kill(target: string, id: string, flags: ClientFlags): Promise<void> {
  const { client, ref } = await connect(target, flags);
  await client.killCommand(ref, id.toLowerCase());
}

function rowOf({ id, state, exitCode, startedAt, argv, argvTruncated }: CommandInfo): string[] {
  const line = argv.map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : JSON.stringify(word))).join(' ');
  const shown =
    argvTruncated || line.length > MAX_SHOWN_LENGTH ? `${line.slice(0, MAX_SHOWN_LENGTH - 1)}…` : line;
  return [id, state, String(exitCode ?? '-'), startedAt.replace(/\.\d+/, ''), shown];
}
