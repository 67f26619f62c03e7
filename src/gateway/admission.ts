import { LRUCache } from 'lru-cache';
import type { Limits } from '../config/schema.js';
import type { Caller } from '../contract/caller.js';
import { Outage, Refusal } from '../contract/refusal.js';
import { Semaphore } from '../support/semaphore.js';
import { DOUBT_MS } from './cache.js';

const MAX_KNOWN = 100_000;
const MAX_REJECTED = 5000;
const QUEUE_WAIT_MS = 2000;
/** Shared by every caller whom the source has not yet accepted. */
const STRANGERS = '';

/**
 * Decides who may cause API calls. Each known caller has a lane that takes a quarter of the lookups
 * at most, and all strangers share one more. Strangers also draw on a budget that only bad tokens
 * use up, because a quick API server would otherwise be asked about every one of a flood.
 */
export class Admission {
  private readonly known = new LRUCache<string, true>({ maxSize: MAX_KNOWN, sizeCalculation: () => 1 });
  /** So that one client that repeats an expired token does not use up the budget. */
  private readonly rejected = new LRUCache<string, Refusal>({
    max: MAX_REJECTED,
    ttl: DOUBT_MS,
    ttlAutopurge: true,
  });
  private readonly lanes = new Map<string, Semaphore>();
  private readonly laneSize: number;
  private readonly maxBudget: number;
  private budget: number;
  private refilledAt = performance.now();

  /** With no API server to protect, nothing is `rationed`, and this only learns who is known. */
  constructor(
    private readonly limits: Pick<Limits, 'lookups' | 'badTokensPerSecond'>,
    private readonly rationed: boolean,
  ) {
    this.laneSize = Math.ceil(limits.lookups / 4);
    this.maxBudget = this.budget = this.laneSize + limits.badTokensPerSecond;
  }

  isKnown(caller: Caller): boolean {
    return this.known.get(caller.key) === true;
  }

  forget(caller: Caller): void {
    this.known.delete(caller.key);
  }

  async run<Result>(caller: Caller, decide: () => Promise<Result>): Promise<Result> {
    if (!this.rationed) return this.learnFrom(caller, decide);
    // The API server has authenticated a user already.
    if (caller.type === 'user' || this.isKnown(caller))
      return this.inLane(caller.key, () => this.learnFrom(caller, decide));
    this.checkStranger(caller);
    return this.inLane(STRANGERS, async () => {
      this.checkStranger(caller);
      this.budget--;
      try {
        return await this.learnFrom(caller, decide);
      } finally {
        if (!this.rejected.has(caller.key)) this.budget++;
      }
    });
  }

  private checkStranger(caller: Caller): void {
    const rejection = this.rejected.get(caller.key);
    if (rejection) throw rejection;
    const now = performance.now();
    const earned = ((now - this.refilledAt) / 1000) * this.limits.badTokensPerSecond;
    this.budget = Math.min(this.maxBudget, this.budget + earned);
    this.refilledAt = now;
    if (this.budget < 1)
      throw new Refusal(429, 'limit', 'too many bad tokens are arriving to check a new one now');
  }

  private async learnFrom<Result>(caller: Caller, decide: () => Promise<Result>): Promise<Result> {
    try {
      const result = await decide();
      this.known.set(caller.key, true);
      return result;
    } catch (error) {
      if (error instanceof Refusal && error.code === 401) {
        this.forget(caller);
        if (this.rationed) this.rejected.set(caller.key, error);
      } else if (error instanceof Refusal && !(error instanceof Outage)) {
        this.known.set(caller.key, true);
      }
      throw error;
    }
  }

  private async inLane<Result>(key: string, task: () => Promise<Result>): Promise<Result> {
    const refusal = (): Refusal =>
      new Refusal(503, 'limit', 'too many requests are waiting for the API server');
    const lane =
      this.lanes.get(key) ??
      new Semaphore(this.laneSize, { length: this.limits.lookups, waitMs: QUEUE_WAIT_MS, refusal });
    this.lanes.set(key, lane);
    try {
      return await lane.run(task);
    } finally {
      if (lane.isIdle && this.lanes.get(key) === lane) this.lanes.delete(key);
    }
  }
}
