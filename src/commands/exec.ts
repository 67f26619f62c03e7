import type { ExecResult } from '../contract/exec.js';
import { type ClientFlags, connect } from './connect.js';
import { printError, printWarning } from './terminal.js';

// As timeout(1) and shells report them.
const TIMED_OUT = 124;
const INTERRUPTED = 130;

export async function exec(
  target: string,
  argv: string[],
  flags: ClientFlags & { timeout?: number; workdir?: string },
): Promise<void> {
  const { client, ref } = connect(target, flags);
  const interrupt = new AbortController();
  const cancel = (): void => interrupt.abort(new Error('interrupted'));
  // `once`, so that a second Ctrl-C does not wait for the cancel. A reader that has left cancels too.
  process.once('SIGINT', cancel).once('SIGTERM', cancel).once('SIGHUP', cancel);
  process.stderr.on('error', cancel);
  process.stdout.removeAllListeners('error').on('error', (error: NodeJS.ErrnoException) => {
    cancel();
    if (error.code === 'EPIPE') return;
    printError(error);
    process.exitCode = 1;
  });

  const result = await client.exec(ref, argv, {
    timeoutSeconds: flags.timeout,
    workdir: flags.workdir,
    signal: interrupt.signal,
    onOutput: (stream, text) => process[stream].write(text),
  });
  if (result.truncated) printWarning("the output was cut at the contract's maxOutputBytes");
  if (result.state === 'timed_out') printError('the command timed out');
  if (result.state === 'canceled') printError('the command was canceled');
  process.exitCode ??= exitCodeOf(result);
}

function exitCodeOf({ state, exitCode = 0 }: ExecResult): number {
  if (state === 'timed_out') return TIMED_OUT;
  if (state === 'canceled') return INTERRUPTED;
  // Some agents report a failure with code 0, or with one that would wrap around to it.
  return exitCode & 0xff || (state === 'succeeded' && exitCode === 0 ? 0 : 1);
}
