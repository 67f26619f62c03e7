import { randomUUID } from 'node:crypto';
import { field } from '../contract/dot-path.js';
import { MAX_TIMEOUT_SECONDS } from '../contract/exec.js';
import { type ExecResult, isFinished } from '../protocol/exec-result.js';
import { clock } from '../support/clock.js';
import { isOutOfScope, isTransient, SluiceError } from './errors.js';
import { type InstanceRef, postOf, type RestClient } from './rest-client.js';

const FIRST_POLL_MS = 20;
const MAX_POLL_MS = 250;
const RETRY_MS = 500;
const RETRY_FOR_MS = 15_000;
const CALL_TIMEOUT_MS = 20_000;
const GRACE_MS = 5000;

export interface ExecOptions {
  readonly workdir?: string | undefined;
  readonly timeoutSeconds?: number | undefined;
  /** Cancels the command or, with no agent, stops waiting for it. The result, with the output so far, is still returned. */
  readonly signal?: AbortSignal | undefined;
  readonly onOutput?: (stream: 'stdout' | 'stderr', text: string) => void;
}

/** Starts and polls, where `run` would show no output before the end. */
export async function runCommand(
  gateway: RestClient,
  ref: InstanceRef,
  argv: readonly string[],
  { workdir, timeoutSeconds, signal, onOutput }: ExecOptions,
): Promise<ExecResult> {
  const key = randomUUID();
  const shown = { stdout: 0, stderr: 0 };

  // Every action is idempotent, so a command is followed, or cancelled, through a restart of the gateway.
  const send = async (body: object, wakeSignal?: AbortSignal): Promise<ExecResult> => {
    const options = { ...postOf(body, { 'Idempotency-Key': key }), timeoutMs: CALL_TIMEOUT_MS, wakeSignal };
    const result = await retrying(() => gateway.json<ExecResult>(ref, 'exec', options));
    for (const stream of ['stdout', 'stderr'] as const) {
      const fresh = result[stream]?.slice(shown[stream]) ?? '';
      shown[stream] += fresh.length;
      if (fresh) onOutput?.(stream, fresh);
    }
    return result;
  };

  const { source, isHidden } = await syncedSource(gateway, ref, signal);
  signal?.throwIfAborted();
  let result = await send({ action: 'start', argv, workdir, timeoutSeconds, ...source }, signal).catch(
    (error: unknown) => explainUnsynced(error, isHidden),
  );
  const { sessionID } = result;
  const deadline = clock.now() + (timeoutSeconds || MAX_TIMEOUT_SECONDS) * 1000 + GRACE_MS;
  for (let delay = FIRST_POLL_MS; !isFinished(result.state); delay = Math.min(delay * 1.5, MAX_POLL_MS)) {
    await clock.sleep(delay);
    if (signal?.aborted) return send({ action: 'cancel', sessionID });
    if (clock.now() > deadline)
      return { ...(await send({ action: 'cancel', sessionID })), state: 'timed_out' };
    result = await send({ action: 'poll', sessionID });
  }
  return result;
}

/** The revision and digest that the `process` verb reports, if there is one. Faros' agent requires them. */
async function syncedSource(
  gateway: RestClient,
  ref: InstanceRef,
  signal?: AbortSignal,
): Promise<{ source?: object; isHidden?: boolean }> {
  try {
    const status = await gateway.json(ref, 'process', { signal, timeoutMs: CALL_TIMEOUT_MS });
    const sourceRevision = field(status, 'sourceRevision') || undefined;
    return { source: { sourceRevision, sourceDigest: field(status, 'sourceDigest') || undefined } };
  } catch (error) {
    return { isHidden: isOutOfScope(error) };
  }
}

function explainUnsynced(error: unknown, isHidden: boolean | undefined): never {
  if (error instanceof SluiceError && /source (?:revision|digest) is required/i.test(error.message)) {
    error.message += isHidden
      ? '; the "process" verb reports it, so the token must be for "process" too'
      : '; this agent runs commands only on synced files, and the "process" verb reports none: first run `sluice sync`, or call "sync" with a sourceRevision and a sourceDigest';
  }
  throw error;
}

export async function retrying<Result>(call: () => Promise<Result>, mayRetry = isTransient): Promise<Result> {
  const deadline = clock.now() + RETRY_FOR_MS;
  for (;;) {
    try {
      return await call();
    } catch (error) {
      if (!mayRetry(error) || clock.now() > deadline) throw error;
      await clock.sleep(RETRY_MS);
    }
  }
}
