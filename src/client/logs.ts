import { setTimeout as sleep } from 'node:timers/promises';
import {
  CURSOR_HEADER,
  formatCursor,
  type LogCursor,
  MISSED_HEADER,
  parseCursor,
} from '../contract/log-cursor.js';
import { isTransient, SluiceError } from './errors.js';
import type { InstanceRef, Transport } from './transport.js';

const FIRST_RETRY_MS = 100;
const MAX_RETRY_MS = 2000;
const GIVE_UP_MS = 5 * 60_000;

export interface LogOptions {
  readonly follow?: boolean | undefined;
  readonly tailLines?: number | undefined;
  readonly signal?: AbortSignal | undefined;
  /** Part of the log was gone by the time it was resumed. `bytes` is absent if the agent itself restarted. */
  readonly onMissed?: (bytes: number | undefined) => void;
}

/** The log's bytes, each exactly once, through any cut that the agent's cursors can bridge. */
export async function* readLogs(
  transport: Transport,
  ref: InstanceRef,
  options: LogOptions,
): AsyncGenerator<Buffer> {
  const { follow, tailLines, signal, onMissed } = options;
  let cursor: LogCursor | undefined;
  let failingSince: number | undefined;
  for (;;) {
    const query = new URLSearchParams({ cursor: cursor ? formatCursor(cursor) : '' });
    if (follow) query.set('follow', 'true');
    if (tailLines !== undefined && !cursor) query.set('tailLines', String(tailLines));
    try {
      const response = await transport.request(ref, `log?${query}`, { signal });
      failingSince = undefined;
      cursor = parseCursor(String(response.headers[CURSOR_HEADER]));
      const missed = response.headers[MISSED_HEADER];
      if (missed) onMissed?.(Number(missed) || undefined);
      for await (const chunk of chunksOf(response)) {
        cursor &&= { ...cursor, offset: cursor.offset + chunk.length };
        yield chunk;
      }
      // An agent never ends a follow, so a proxy on the way has made a cut look like an end.
      if (!follow || !cursor) return;
    } catch (error) {
      signal?.throwIfAborted();
      failingSince ??= performance.now();
      if (!cursor || !isTransient(error) || performance.now() - failingSince > GIVE_UP_MS) throw error;
    }
    const failingFor = performance.now() - (failingSince ?? performance.now());
    await sleep(Math.min(FIRST_RETRY_MS + failingFor / 2, MAX_RETRY_MS), undefined, { signal });
  }
}

export async function* chunksOf(response: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  try {
    yield* response;
  } catch {
    throw new SluiceError('the answer was cut short');
  }
}
