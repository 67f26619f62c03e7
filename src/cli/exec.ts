import type { Client } from '../client/client.js';
import { hasStatus } from '../client/errors.js';
import { checkWorkdir, findOffer, MAY_GO_ON } from '../client/offers.js';
import type { InstanceRef } from '../client/rest-client.js';
import { BOUNDED_ONLY } from '../client/spawn.js';
import type { ExecResult } from '../protocol/exec-result.js';
import { type ClientFlags, connect } from './connect.js';
import { findScreen, joinStreams } from './join-streams.js';
import { printError, printWarning } from './terminal.js';

// As timeout(1) and shells report them.
const TIMED_OUT = 124;
export const INTERRUPTED = 130;
/** The longest that a timer can wait. */
const MAX_TIMEOUT_MS = 2 ** 31 - 1;

class HungUp extends Error {}

interface ExecFlags extends ClientFlags {
  readonly stdin?: boolean;
  readonly tty?: boolean;
  readonly timeout?: number;
  readonly workdir?: string;
  readonly env?: Readonly<Record<string, string>>;
  readonly detach?: boolean;
}

type Ending = Pick<ExecResult, 'state' | 'exitCode' | 'message'>;

interface Run {
  readonly client: Client;
  readonly ref: InstanceRef;
  readonly argv: readonly string[];
  readonly flags: ExecFlags;
  readonly interrupted: AbortSignal;
}

export async function exec(target: string, argv: string[], flags: ExecFlags): Promise<void> {
  if (flags.detach) return detach(target, argv, flags);
  const interrupted = interruption();
  const { client, ref } = await connect(target, flags, interrupted);
  const ending = await runInWorkload({ client, ref, argv, flags, interrupted });
  if (ending.state === 'timed_out') printError('the command timed out');
  process.exitCode ??= exitCodeOf(ending);
  // As when ssh is done with its ProxyCommand: whoever ran this has left, and has canceled nothing.
  if (interrupted.reason instanceof HungUp) return;
  if (ending.state === 'canceled') printError('the command was canceled');
  if (ending.message) (ending.state === 'failed' ? printError : printWarning)(ending.message);
}

async function detach(target: string, argv: string[], flags: ExecFlags): Promise<void> {
  const { client, ref } = await connect(target, flags);
  const { env, workdir, stdin, tty, timeout: timeoutSeconds } = flags;
  const options = { env, workdir, stdin, tty, timeoutSeconds, onWarning: printWarning };
  console.log((await client.startCommand(ref, argv, options)).id);
}

/** Aborts on Ctrl-C and its kin, and when no one reads the output any more. */
export function interruption(): AbortSignal {
  const interrupt = new AbortController();
  const cancel = (): void => interrupt.abort(new Error('interrupted'));
  // `once`, so that a second Ctrl-C does not wait for the cancel.
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGQUIT']) process.once(signal, cancel);
  const hangUp = (): void => interrupt.abort(new HungUp('interrupted'));
  process.once('SIGHUP', hangUp);
  process.stderr.on('error', cancel);
  process.stdout.removeAllListeners('error').on('error', (error: NodeJS.ErrnoException) => {
    hangUp();
    if (error.code === 'EPIPE') return;
    printError(error);
    process.exitCode = 1;
  });
  return interrupt.signal;
}

/** Runs a command on this process's streams, by interactive exec wherever that is offered. */
export async function runInWorkload(wanted: Run): Promise<Ending> {
  const { client, ref, flags, interrupted } = wanted;
  const offer = findOffer(await client.describe(ref, { signal: interrupted }), ref, 'exec');
  checkWorkdir(offer, flags.workdir);
  const run = { ...wanted, ref: offer.ref };
  const onCut = offer.summary.pods ? MAY_GO_ON : undefined;
  // Where streams are needed but not offered, the gateway's refusal says how to offer them.
  if (flags.stdin || flags.tty || flags.env) return runInteractive(run, onCut);
  if (!offer.summary.interactive) return runBounded(run);
  return runInteractive(run, onCut).catch((error: unknown) => {
    if (hasStatus(error, ...BOUNDED_ONLY)) return runBounded(run);
    throw error;
  });
}

async function runInteractive(
  { client, ref, argv, flags, interrupted }: Run,
  onCut?: string,
): Promise<Ending> {
  const { stdin = false, workdir, env, timeout } = flags;
  const tty = flags.tty === true && stdin && process.stdin.isTTY === true;
  if (flags.tty && !tty)
    printWarning(`the command gets no terminal, because ${stdin ? 'stdin is not one' : '-t needs -i'}`);
  const deadline = new AbortController();
  const signal = AbortSignal.any([interrupted, deadline.signal]);
  try {
    const { columns, rows } = (tty && findScreen()) || {};
    const size = columns && rows ? { columns, rows } : undefined;
    const options = { stdin, tty, size, workdir, env, signal, onWarning: printWarning };
    const command = await client.spawn(ref, argv, options);
    if (timeout) setTimeout(() => deadline.abort(), Math.min(timeout * 1000, MAX_TIMEOUT_MS)).unref();
    const exitCode = await joinStreams(command, { stdin, tty }, signal);
    return { state: exitCode === 0 ? 'succeeded' : 'failed', exitCode };
  } catch (error) {
    if (!signal.aborted) throw error;
    return { state: interrupted.aborted ? 'canceled' : 'timed_out', message: onCut };
  }
}

async function runBounded({ client, ref, argv, flags, interrupted }: Run): Promise<Ending> {
  const result = await client.exec(ref, argv, {
    timeoutSeconds: flags.timeout,
    workdir: flags.workdir,
    signal: interrupted,
    onOutput: (stream, text) => process[stream].write(text),
  });
  if (result.truncated) printWarning("the output was cut at the contract's maxOutputBytes");
  if (result.invalidUtf8)
    printWarning('the output was not UTF-8, so some bytes were replaced; pipe binary output through base64');
  return result;
}

export function exitCodeOf({ state, exitCode = 0 }: Ending): number {
  if (state === 'timed_out') return TIMED_OUT;
  if (state === 'canceled') return INTERRUPTED;
  // Some agents report a failure with code 0, or with one that would wrap around to it.
  return exitCode & 0xff || (state === 'succeeded' && exitCode === 0 ? 0 : 1);
}
