import { WriteBuffer } from '../../http/write-buffer.js';
import { clock } from '../../support/clock.js';
import type { Call } from '../call/call.js';

// While connections are arriving, a turn starts this many calls, and more if other work has made it long.
// With fewer, a flood of connections would starve the callers who already have one.
const STARTS_PER_TURN = 4;
const STARTS_PER_MS = 2;

/**
 * Starts calls in order, at the end of a turn of the event loop.
 *
 * Node accepts one connection a turn, and a turn that serves a thousand calls is long, so one busy caller
 * would keep all new ones waiting. Turns are therefore kept short until no connection is left to accept.
 */
export class CallScheduler<Waiting extends Call = Call> {
  private readonly waiting: Waiting[] = [];
  private accepted = false;
  private scheduledAt = 0;

  constructor(private readonly handle: (call: Waiting) => void) {}

  noteConnection(): void {
    this.accepted = true;
  }

  add(call: Waiting): void {
    if (this.waiting.push(call) === 1) this.schedule();
  }

  startAll(): void {
    this.start(this.waiting.length);
  }

  private schedule(): void {
    this.scheduledAt = clock.now();
    setImmediate(() => {
      const share = STARTS_PER_TURN + STARTS_PER_MS * (clock.now() - this.scheduledAt);
      this.start(this.accepted ? Math.floor(share) : this.waiting.length);
      this.accepted = false;
      WriteBuffer.flushScheduled();
    });
  }

  private start(count: number): void {
    const calls = this.waiting.splice(0, count);
    if (this.waiting.length > 0) this.schedule();
    for (const call of calls) {
      // One whose caller has left meanwhile is recorded as its connection closes.
      if (call.exchange.isWritable) this.handle(call);
      call.exchange.noteStart?.();
    }
  }
}
