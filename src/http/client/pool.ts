import { LRUCache } from 'lru-cache';
import { clock } from '../../support/clock.js';
import type { Connection, ConnectionHandler } from '../connection.js';

/** Under the 5 s after which many servers close an idle connection without having announced it. */
const IDLE_MS = 4000;
/** For a request that could not be sent again. Some servers close unannounced after 2 s. */
const CAUTIOUS_IDLE_MS = 1000;
const MAX_IDLE_MS = 60_000;
/** Before an announced timeout, for the time that the answer and the next request are on their way. */
const MARGIN_MS = 1000;
const SWEEP_MS = 1000;
const MAX_IDLE_CONNECTIONS = 15_000;

/** Kept-alive connections that carry no request, by their origin's key. */
export class Pool {
  private readonly idle = new Map<string, IdleConnection[]>();
  private count = 0;
  /** How soon each origin has been seen to close an idle connection. */
  private readonly seenTimeouts = new LRUCache<string, number>({ max: 10_000, ttl: 600_000, perf: clock });
  private readonly sweeper = clock.setInterval(() => this.sweep(), SWEEP_MS).unref();

  /** The most recently used one, unless its server may be about to close it. */
  take(key: string, isRepeatable: boolean): Connection | undefined {
    const stack = this.idle.get(key);
    const last = stack?.at(-1);
    // Bytes or a close may have come, of which the entry has yet to hear.
    if (!last || last.connection.hasUnreadBytes || last.connection.socket.destroyed) return undefined;
    const idleMs = clock.now() - last.since;
    if (idleMs >= (isRepeatable ? last.maxIdleMs : this.safeIdleMs(last))) return undefined;
    stack?.pop();
    this.count--;
    return last.connection;
  }

  /** Only for a connection whose request and answer were both whole, with nothing after them. */
  release(key: string, connection: Connection, announcedSeconds: number | undefined): void {
    const entry = new IdleConnection(this, key, connection, announcedSeconds);
    if (this.count >= MAX_IDLE_CONNECTIONS) {
      connection.destroy();
      return;
    }
    this.count++;
    const stack = this.idle.get(key);
    if (stack) stack.push(entry);
    else this.idle.set(key, [entry]);
    connection.resume();
  }

  noteServerClose({ key, since }: IdleConnection): void {
    this.seenTimeouts.set(key, clock.now() - since);
  }

  remove(entry: IdleConnection): void {
    const stack = this.idle.get(entry.key);
    const index = stack?.indexOf(entry) ?? -1;
    if (index >= 0) {
      stack?.splice(index, 1);
      this.count--;
    }
    entry.connection.destroy();
  }

  closeIdle(): void {
    for (const { connection } of [...this.idle.values()].flat()) connection.destroy();
    this.idle.clear();
    this.count = 0;
  }

  close(): void {
    clock.clear(this.sweeper);
    this.closeIdle();
  }

  private safeIdleMs({ key, isAnnounced, maxIdleMs }: IdleConnection): number {
    const seenMs = this.seenTimeouts.get(key) ?? Infinity;
    return Math.min(isAnnounced ? maxIdleMs : CAUTIOUS_IDLE_MS, seenMs / 2);
  }

  private sweep(): void {
    const now = clock.now();
    for (const [key, stack] of this.idle) {
      for (let [oldest] = stack; oldest && now - oldest.since >= oldest.maxIdleMs; [oldest] = stack)
        this.remove(oldest);
      if (stack.length === 0) this.idle.delete(key);
    }
  }
}

class IdleConnection implements ConnectionHandler {
  readonly since = clock.now();
  readonly isAnnounced: boolean;
  readonly maxIdleMs: number;

  constructor(
    private readonly pool: Pool,
    readonly key: string,
    readonly connection: Connection,
    announcedSeconds: number | undefined,
  ) {
    const announcedMs = (announcedSeconds ?? 0) * 1000;
    this.isAnnounced = announcedSeconds !== undefined;
    this.maxIdleMs = this.isAnnounced
      ? Math.min(MAX_IDLE_MS, Math.max(announcedMs - MARGIN_MS, announcedMs / 2))
      : IDLE_MS;
    connection.handler = this;
    connection.setMeter(undefined);
  }

  /** They would be taken for the start of the next caller's answer. */
  onBytes(chunk: Buffer): number {
    this.pool.remove(this);
    return chunk.length;
  }

  onEnd(): void {
    this.pool.noteServerClose(this);
    this.pool.remove(this);
  }

  onClose(error: Error | undefined): void {
    // Some servers end an idle connection with a reset.
    if (error) this.pool.noteServerClose(this);
    this.pool.remove(this);
  }
}
