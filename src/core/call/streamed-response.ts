import type { Refusal } from '../../contract/refusal.js';
import { clock } from '../../support/clock.js';
import type { Upstream } from '../relay/downstream.js';
import type { Call } from './call.js';

/** For a caller to read the last of an answer. */
const LAST_READ_MS = 10_000;

/** JSON that the gateway writes piece by piece, no faster than its caller reads. What waits counts as buffered bytes. */
export class StreamedResponse implements Upstream {
  private readonly released = new AbortController();
  /** Aborts when the call fails or closes. */
  readonly signal: AbortSignal = this.released.signal;
  isBackedUp = false;
  private wake: (() => void) | undefined;
  private timer: NodeJS.Timeout | undefined;

  /** `lastWords` tell a caller why an answer ends early. Without them it is cut. */
  constructor(
    private readonly call: Call,
    private readonly lastWords?: (cause: Refusal) => string,
  ) {
    call.upstream = this;
  }

  after(seconds: number, action: () => void): void {
    clock.clear(this.timer);
    this.timer = clock.setTimeout(action, seconds * 1000);
  }

  begin(): void {
    if (this.signal.aborted) return;
    this.call.writeHead(200, ['Content-Type', 'application/json', 'Cache-Control', 'no-store'], undefined);
    this.call.exchange.flushHead();
  }

  write(text: string): void {
    if (!this.signal.aborted && !this.call.write(Buffer.from(text))) this.isBackedUp = true;
  }

  /** Resolves when there is room for more, or no more is wanted. */
  async drained(): Promise<void> {
    if (!this.isBackedUp || this.signal.aborted) return;
    await new Promise<void>((resolve) => {
      this.wake = resolve;
    });
  }

  end(): void {
    if (this.signal.aborted) return;
    const { call } = this;
    this.release();
    call.end();
    if (call.exchange.isFinished) return;
    clock.setTimeout(() => call.isClosed || call.exchange.abort(), LAST_READ_MS).unref();
  }

  resume(): void {
    this.isBackedUp = false;
    this.wake?.();
  }

  interrupt(cause: Refusal): void {
    if (!this.lastWords || this.isBackedUp || this.call.isShed || this.signal.aborted) {
      this.call.exchange.abort();
      return;
    }
    this.write(this.lastWords(cause));
    this.end();
  }

  release(): void {
    clock.clear(this.timer);
    this.released.abort();
    this.wake?.();
  }
}
