import { ShuttingDown } from '../contract/refusal.js';
import type { Core } from '../core/core.js';
import type { CallScheduler } from '../core/limits/call-scheduler.js';
import type { HttpServer } from '../http/server.js';
import { clock } from '../support/clock.js';
import { atMost } from '../support/deadline.js';

// Shares of drainSeconds.
const ACCEPTING = 0.2;
const CLOSING_STREAMS = 0.4;
const LAST_FLUSH = 0.15;
const EXITING = 0.05;

const MAX_STREAM_GAP_MS = 100;
const FLUSH_AT_ONCE_MS = 6000;
const LAST_WORDS_MS = 100;
const POLL_MS = 10;

export interface ShutdownParts {
  readonly server: HttpServer;
  readonly scheduler: Pick<CallScheduler, 'startAll'>;
  readonly core: Core;
  /** Closes all the rest. */
  readonly release: () => Promise<void>;
}

/** The two ways to stop. Neither cancels a running command. */
export class Shutdown {
  begun = false;
  private draining: Promise<void> | undefined;
  private closing: Promise<void> | undefined;
  private readonly hurry = new AbortController();
  private readonly refusal = new ShuttingDown();

  constructor(private readonly parts: ShutdownParts) {}

  drain(drainMs: number): Promise<void> {
    this.begun = true;
    const endAt = clock.now() + drainMs * (1 - EXITING);
    // It rejects only when `close` has overtaken it.
    this.draining ??= this.letCallsEnd(drainMs, endAt - drainMs * LAST_FLUSH)
      .catch(() => {})
      .then(() => this.close(endAt - clock.now()));
    return this.draining;
  }

  close(timeoutMs = FLUSH_AT_ONCE_MS): Promise<void> {
    this.begun = true;
    this.hurry.abort();
    this.closing ??= this.endEverything(clock.now() + timeoutMs);
    return this.closing;
  }

  private stopAccepting(): void {
    this.parts.server.close();
    // So that they count as open.
    this.parts.scheduler.startAll();
  }

  private async letCallsEnd(drainMs: number, until: number): Promise<void> {
    const { core } = this.parts;
    const { openCalls } = core;
    const pause = (ms: number): Promise<void> => clock.sleep(ms, { signal: this.hurry.signal });

    // Load balancers need this long to act on /readyz.
    await pause(drainMs * ACCEPTING);
    this.stopAccepting();
    void core.flush();

    // Spread out, so that their callers do not all arrive at the other replicas at once.
    const open = openCalls.all().filter((call) => call.isEndless);
    const gapMs = Math.min(MAX_STREAM_GAP_MS, (drainMs * CLOSING_STREAMS) / open.length);
    const startedAt = clock.now();
    for (const [index, call] of open.entries()) {
      const wait = startedAt + (index + 1) * gapMs - clock.now();
      if (wait >= 1) await pause(wait);
      call.fail(this.refusal);
    }

    while (openCalls.count > 0 && clock.now() < until) {
      // Those whose answer had not begun by then.
      for (const call of openCalls.all()) if (call.isEndless) call.fail(this.refusal);
      await pause(POLL_MS);
    }
  }

  private async endEverything(endAt: number): Promise<void> {
    const { server, core, release } = this.parts;
    const { openCalls, accessLog } = core;
    this.stopAccepting();
    for (const call of openCalls.all()) {
      call.upstream?.handOver?.();
      call.fail(this.refusal);
    }
    const lastWordsAt = clock.now() + LAST_WORDS_MS;
    while (openCalls.count > 0 && clock.now() < lastWordsAt) await clock.sleep(POLL_MS);
    server.destroyConnections();
    // Their calls are recorded as the sockets close.
    await clock.sleep(POLL_MS);

    await atMost(Math.max(0, endAt - clock.now()), core.flush());
    await release();
    await accessLog.settled();
  }
}
