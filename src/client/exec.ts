import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { field } from '../contract/dot-path.js';
import { type ExecResult, isFinished, MAX_TIMEOUT_SECONDS } from '../contract/exec.js';
import { isTransient } from './errors.js';
import type { InstanceRef, Transport } from './transport.js';

const FIRST_POLL_MS = 20;
const MAX_POLL_MS = 250;
const RETRY_MS = 500;
const RETRY_FOR_MS = 15_000;
const CALL_TIMEOUT_MS = 20_000;
const GRACE_MS = 5000;

export interface ExecOptions {
  readonly workdir?: string | undefined;
  readonly timeoutSeconds?: number | undefined;
  /** Cancels the command. The result, with the output so far, is still returned. */
  readonly signal?: AbortSignal | undefined;
  readonly onOutput?: (stream: 'stdout' | 'stderr', text: string) => void;
}

/** Starts and polls, where `run` would show no output before the end. */
export async function runCommand(
  transport: Transport,
  ref: InstanceRef,
  argv: readonly string[],
  { workdir, timeoutSeconds, signal, onOutput }: ExecOptions,
): Promise<ExecResult> {
  const key = randomUUID();
  const shown = { stdout: 0, stderr: 0 };

  const send = async (body: object): Promise<ExecResult> => {
    const result = await retrying(() =>
      transport.json<ExecResult>(ref, 'exec', {
        method: 'POST',
        headers: { 'Content-Type': 'application/json', 'Idempotency-Key': key },
        body: JSON.stringify(body),
        signal: AbortSignal.timeout(CALL_TIMEOUT_MS),
      }),
    );
    for (const stream of ['stdout', 'stderr'] as const) {
      const fresh = result[stream]?.slice(shown[stream]) ?? '';
      shown[stream] += fresh.length;
      if (fresh) onOutput?.(stream, fresh);
    }
    return result;
  };

  const source = await syncedSource(transport, ref, signal);
  signal?.throwIfAborted();
  let result = await send({ action: 'start', argv, workdir, timeoutSeconds, ...source });
  const { sessionID } = result;
  const deadline = performance.now() + (timeoutSeconds || MAX_TIMEOUT_SECONDS) * 1000 + GRACE_MS;
  for (let delay = FIRST_POLL_MS; !isFinished(result.state); delay = Math.min(delay * 1.5, MAX_POLL_MS)) {
    await sleep(delay);
    if (signal?.aborted) return send({ action: 'cancel', sessionID });
    if (performance.now() > deadline)
      return { ...(await send({ action: 'cancel', sessionID })), state: 'timed_out' };
    result = await send({ action: 'poll', sessionID });
  }
  return result;
}

/** The revision and digest that the `process` verb reports, if there is one. Faros' agent requires them. */
async function syncedSource(transport: Transport, ref: InstanceRef, stop?: AbortSignal): Promise<object> {
  const signal = AbortSignal.any([AbortSignal.timeout(CALL_TIMEOUT_MS), ...(stop ? [stop] : [])]);
  const status = await transport.json(ref, 'process', { signal }).catch(() => undefined);
  return {
    sourceRevision: field(status, 'sourceRevision') || undefined,
    sourceDigest: field(status, 'sourceDigest') || undefined,
  };
}

/** Every action is idempotent, so a command is followed, or cancelled, through a restart of the gateway. */
async function retrying<Result>(call: () => Promise<Result>): Promise<Result> {
  const deadline = performance.now() + RETRY_FOR_MS;
  for (;;) {
    try {
      return await call();
    } catch (error) {
      if (!isTransient(error) || performance.now() > deadline) throw error;
      await sleep(RETRY_MS);
    }
  }
}
