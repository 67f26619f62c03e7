import { randomUUID } from 'node:crypto';
import type { Readable } from 'node:stream';
import { MAX_OUTPUT_BYTES, MAX_TIMEOUT_SECONDS } from '../../contract/exec.js';
import type { ExecResult } from '../../protocol/exec-result.js';
import { clock } from '../../support/clock.js';
import { hasStatus } from '../errors.js';
import { type ExecOptions, retrying } from '../exec.js';
import { type Located, MAY_GO_ON } from '../offers.js';
import { postOf, type RestClient } from '../rest-client.js';
import { BOUNDED_ONLY, hasNotStarted, spawnCommand } from '../spawn.js';

const GRACE_MS = 20_000;

/** Bounded exec with no agent. `run` answers only at the end, so a session is used for output that is awaited. */
export async function runInPod(
  gateway: RestClient,
  offer: Located,
  argv: readonly string[],
  options: ExecOptions,
): Promise<ExecResult> {
  const { maxTimeoutSeconds = MAX_TIMEOUT_SECONDS, interactive } = offer.summary;
  const bounded = { ...options, timeoutSeconds: options.timeoutSeconds || maxTimeoutSeconds };
  // Only `run` refuses a time that is past the limit.
  if (interactive && (options.onOutput || options.signal) && bounded.timeoutSeconds <= maxTimeoutSeconds) {
    try {
      return await inSession(gateway, offer, argv, bounded);
    } catch (error) {
      if (!hasStatus(error, ...BOUNDED_ONLY)) throw error;
    }
  }
  return byRun(gateway, offer, argv, bounded);
}

type Bounded = ExecOptions & { readonly timeoutSeconds: number };

async function byRun(
  gateway: RestClient,
  { ref }: Located,
  argv: readonly string[],
  { timeoutSeconds, signal, onOutput }: Bounded,
): Promise<ExecResult> {
  const request = postOf({ action: 'run', argv, timeoutSeconds });
  const options = { ...request, signal, timeoutMs: timeoutSeconds * 1000 + GRACE_MS };
  signal?.throwIfAborted();
  try {
    // With no agent to know a key again, a second call would run the command a second time.
    const result = await retrying(() => gateway.json<ExecResult>(ref, 'exec', options), hasNotStarted);
    for (const stream of ['stdout', 'stderr'] as const)
      if (result[stream]) onOutput?.(stream, result[stream]);
    return result;
  } catch (error) {
    if (!signal?.aborted) throw error;
    return { ...newIds(), state: 'canceled', message: MAY_GO_ON };
  }
}

async function inSession(
  gateway: RestClient,
  { ref, summary }: Located,
  argv: readonly string[],
  { timeoutSeconds, signal, onOutput }: Bounded,
): Promise<ExecResult> {
  const stop = new AbortController();
  const either = signal ? AbortSignal.any([signal, stop.signal]) : stop.signal;
  const command = await spawnCommand(gateway, ref, argv, { signal: either });
  const timer = clock.setTimeout(() => stop.abort(), timeoutSeconds * 1000);
  const result: Omit<ExecResult, 'state'> = newIds();
  let room = summary.maxOutputBytes ?? MAX_OUTPUT_BYTES;

  const collect = async (stream: 'stdout' | 'stderr', chunks: Readable): Promise<void> => {
    const decode = decoder(() => {
      result.invalidUtf8 = true;
    });
    const add = (text: string): void => {
      if (!text) return;
      result[stream] = (result[stream] ?? '') + text;
      onOutput?.(stream, text);
    };
    for await (const chunk of chunks as AsyncIterable<Buffer>) {
      if (chunk.length > room) result.truncated = true;
      const kept = chunk.subarray(0, room);
      room -= kept.length;
      add(decode(kept));
    }
    // The bound may fall inside a character, which is then left out.
    if (!result.truncated) add(decode());
  };
  try {
    await Promise.all([collect('stdout', command.stdout), collect('stderr', command.stderr)]);
    const exitCode = await command.exited;
    return { ...result, state: exitCode === 0 ? 'succeeded' : 'failed', exitCode };
  } catch (error) {
    if (!either.aborted) throw error;
    return { ...result, state: signal?.aborted ? 'canceled' : 'timed_out', message: MAY_GO_ON };
  } finally {
    clock.clear(timer);
    stop.abort();
  }
}

/** Decodes a stream of UTF-8, whose end is a call with no bytes. */
function decoder(onInvalid: () => void): (bytes?: Buffer) => string {
  const lenient = new TextDecoder('utf-8', { ignoreBOM: true });
  const strict = new TextDecoder('utf-8', { fatal: true });
  return (bytes) => {
    const options = { stream: bytes !== undefined };
    try {
      strict.decode(bytes, options);
    } catch {
      onInvalid();
    }
    return lenient.decode(bytes, options);
  };
}

function newIds(): Pick<ExecResult, 'sessionID' | 'requestID'> {
  const requestID = randomUUID();
  return { sessionID: requestID.replaceAll('-', ''), requestID };
}
