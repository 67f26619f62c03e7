import {
  CURSOR_HEADER,
  formatCursor,
  type LogCursor,
  MISSED_HEADER,
  parseCursor,
} from '../protocol/log-cursor.js';
import { REPLICA_HEADER } from '../protocol/replicas.js';
import { clock } from '../support/clock.js';
import { hasStatus, isTransient, notRunningIn, SluiceError } from './errors.js';
import { type InstanceRef, PASSIVE, type RestClient, warningsIn } from './rest-client.js';

export const FIRST_RETRY_MS = 100;
export const MAX_RETRY_MS = 2000;
export const GIVE_UP_MS = 5 * 60_000;
const AGENT_RESTARTED = 'the agent has restarted; lines may have been missed';

export interface LogOptions {
  readonly follow?: boolean | undefined;
  readonly tailLines?: number | undefined;
  /** The log of the container's last run that has ended. Only Pods have one, and it cannot be followed. */
  readonly previous?: boolean | undefined;
  readonly signal?: AbortSignal | undefined;
  /** Makes the first call as a resumption is made: it is not activity, and wakes nothing. */
  readonly passive?: boolean | undefined;
  /** Told once for each suspension. A followed log goes on when something else wakes the workload. */
  readonly onSuspended?: (() => void) | undefined;
  /** Part of the log was gone by the time it was resumed. `bytes` is absent if it cannot be told how much. */
  readonly onMissed?: (bytes: number | undefined, message: string) => void;
  /** `follow` was asked for, but the workload ended the log and offers no way to resume it. */
  readonly onCannotFollow?: () => void;
  /** Told when the log is that of the oldest of several replicas, and when it goes on with another Pod. */
  readonly onWarning?: (message: string) => void;
}

/** The log's bytes, each exactly once, through any cut that the agent's cursors can bridge. */
export async function* readLogs(
  gateway: RestClient,
  ref: InstanceRef,
  options: LogOptions,
): AsyncGenerator<Buffer> {
  const { follow, tailLines, signal, onMissed } = options;
  let cursor: LogCursor | undefined;
  let failingSince: number | undefined;
  let { replica } = ref;
  let headers = options.passive ? PASSIVE : {};
  let isSuspended = false;
  for (;;) {
    const query = new URLSearchParams({ cursor: cursor ? formatCursor(cursor) : '' });
    if (follow) query.set('follow', 'true');
    if (tailLines !== undefined && !cursor) query.set('tailLines', String(tailLines));
    try {
      const response = await gateway.request({ ...ref, replica }, `log?${query}`, { headers, signal });
      headers = PASSIVE;
      isSuspended = false;
      if (!replica) for (const warning of warningsIn(response.headers)) options.onWarning?.(warning);
      // A cursor means nothing to another replica.
      replica = response.headers[REPLICA_HEADER.toLowerCase()]?.toString() ?? replica;
      failingSince = undefined;
      cursor = parseCursor(String(response.headers[CURSOR_HEADER]));
      const missed = response.headers[MISSED_HEADER];
      const bytes = Number(missed) || undefined;
      if (missed) onMissed?.(bytes, bytes ? `${bytes} bytes of the log were missed` : AGENT_RESTARTED);
      for await (const chunk of chunksOf(response)) {
        cursor &&= { ...cursor, offset: cursor.offset + chunk.length };
        yield chunk;
      }
      if (follow && !cursor) options.onCannotFollow?.();
      // Sluice's agent never ends a follow, so a proxy on the way has made a cut look like an end.
      if (!follow || !cursor) return;
    } catch (error) {
      signal?.throwIfAborted();
      const isReplicaGone = hasStatus(error, 404) && error.step === 'confine';
      if (replica && !ref.replica && isReplicaGone) {
        replica = undefined;
        continue;
      }
      const state = follow ? notRunningIn(error) : undefined;
      if (state) {
        if (state === 'suspended' && !isSuspended) options.onSuspended?.();
        isSuspended ||= state === 'suspended';
        failingSince = undefined;
        await clock.sleep(MAX_RETRY_MS, { signal });
        continue;
      }
      failingSince ??= clock.now();
      if (!cursor || !isTransient(error) || clock.now() - failingSince > GIVE_UP_MS) throw error;
    }
    const failingFor = clock.now() - (failingSince ?? clock.now());
    await clock.sleep(Math.min(FIRST_RETRY_MS + failingFor / 2, MAX_RETRY_MS), { signal });
  }
}

export async function* chunksOf(response: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  try {
    yield* response;
  } catch {
    throw new SluiceError('the answer was cut short');
  }
}
