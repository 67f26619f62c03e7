import { clock } from '../../support/clock.js';
import type { ServerLimits } from '../server.js';

/** What a connection is waiting for. `answer` is the answer to a caller who has half-closed. */
export type Wait = 'head' | 'idle' | 'body' | 'answer' | 'reader' | 'discard';

/** How long the rest of a request is read after its answer. */
const DISCARD_MS = 5000;
/** A half-close looks just like a close, until an answer is sent. */
const HALF_CLOSED_MS = 1000;

/** A connection's one time limit. It is a number that the server looks at now and then, and not a timer. */
export class Deadline {
  wait: Wait | undefined;
  private at = Infinity;

  constructor(private readonly limits: ServerLimits) {}

  set(wait: Wait): void {
    this.wait = wait;
    this.at = clock.now() + this.lengthOf(wait);
  }

  clear(): void {
    this.wait = undefined;
    this.at = Infinity;
  }

  /** Unless it is waiting for something already. */
  startBody(): void {
    if (this.wait === undefined) this.set('body');
  }

  stopBody(): void {
    if (this.wait === 'body') this.clear();
  }

  /** A body earns time as it comes, at the minimum rate. It can save up no more than one stall's worth. */
  credit(bodyBytes: number): void {
    if (this.wait !== 'body') return;
    const earnedMs = (bodyBytes / this.limits.minBodyBytesPerSecond) * 1000;
    this.at = Math.min(this.at + earnedMs, clock.now() + this.limits.stallTimeoutMs);
  }

  /** What was being waited for, if its time is up. */
  expired(now: number): Wait | undefined {
    return now >= this.at ? this.wait : undefined;
  }

  private lengthOf(wait: Wait): number {
    if (wait === 'idle') return this.limits.idleTimeoutMs;
    if (wait === 'discard') return DISCARD_MS;
    return wait === 'answer' ? HALF_CLOSED_MS : this.limits.stallTimeoutMs;
  }
}
