import { LRUCache } from 'lru-cache';
import type { Limits } from '../../config/schema.js';
import type { Caller } from '../../contract/caller.js';
import { Outage, Refusal, UnverifiedDenial } from '../../contract/refusal.js';
import { clock } from '../../support/clock.js';
import { Semaphore } from '../../support/semaphore.js';
import type { Identities } from '../auth/identities.js';
import { SHORT_TTL_MS } from './cache.js';

const MAX_REJECTED = 5000;
const QUEUE_WAIT_MS = 2000;
/** Shared by every caller whom the source has not yet accepted. */
const UNKNOWN_CALLERS = '';

/**
 * Decides who may cause API calls. Each known user has a queue that takes a quarter of the lookups
 * at most, and all unknown callers share one more. These also draw on a budget that only bad tokens
 * use up, because a quick API server would otherwise be asked about every one of a flood.
 */
export class LookupLimiter {
  /** So that one client that repeats an expired token does not use up the budget. */
  private readonly rejected = new LRUCache<string, Refusal>({
    max: MAX_REJECTED,
    ttl: SHORT_TTL_MS,
    ttlAutopurge: true,
    perf: clock,
  });
  private readonly queues = new Map<string, Semaphore>();
  private readonly share: number;
  private readonly maxBudget: number;
  private budget: number;
  private refilledAt = clock.now();

  /** With no API server to protect, nothing is limited, and this only learns who is known. */
  constructor(
    private readonly limits: Pick<Limits, 'lookups' | 'badTokensPerSecond'>,
    private readonly isEnabled: boolean,
    private readonly identities: Identities,
  ) {
    this.share = Math.ceil(limits.lookups / 4);
    this.maxBudget = this.budget = this.share + limits.badTokensPerSecond;
  }

  async run<Result>(caller: Caller, decide: () => Promise<Result>, workspace = ''): Promise<Result> {
    const learn = (): Promise<Result> => this.learnFrom(caller, workspace, decide);
    if (!this.isEnabled) return learn();
    // The API server has authenticated a user already.
    if (caller.type === 'user' || this.identities.isAccepted(caller))
      return this.inQueue(this.queueOf(caller), learn);
    this.checkUnknown(caller, workspace);
    return this.inQueue(UNKNOWN_CALLERS, async () => {
      this.checkUnknown(caller, workspace);
      this.budget--;
      try {
        return await learn();
      } finally {
        if (!this.rejectionOf(caller, workspace)) this.budget++;
      }
    });
  }

  /** For many lookups within one `run`: they take turns in its slot, and in any that the caller's share has free. */
  async map<Item, Result>(
    caller: Caller,
    items: readonly Item[],
    read: (item: Item) => Promise<Result>,
  ): Promise<Result[]> {
    const results: Result[] = [];
    const key = this.queueOf(caller);
    const pending = [...items.entries()];
    const readNext = async (): Promise<void> => {
      const next = pending.shift();
      if (next) results[next[0]] = await read(next[1]);
    };
    const inOwnSlot = async (): Promise<void> => {
      while (pending.length > 0) await readNext();
    };
    const inFreeSlot = async (): Promise<void> => {
      while (pending.length > 0 && this.queues.get(key)?.hasRoom !== false) await this.inQueue(key, readNext);
    };
    const others = Math.min(this.share, items.length) - 1;
    try {
      await Promise.all([inOwnSlot(), ...Array.from({ length: others }, inFreeSlot)]);
      return results;
    } finally {
      pending.length = 0;
    }
  }

  private queueOf(caller: Caller): string {
    return this.identities.limitKeyOf(caller) ?? caller.key;
  }

  private rejectionOf(caller: Caller, workspace: string): Refusal | undefined {
    return this.rejected.get(caller.key) ?? this.rejected.get(`${caller.key} ${workspace}`);
  }

  private checkUnknown(caller: Caller, workspace: string): void {
    const rejection = this.rejectionOf(caller, workspace);
    if (rejection) throw rejection;
    const now = clock.now();
    const earned = ((now - this.refilledAt) / 1000) * this.limits.badTokensPerSecond;
    this.budget = Math.min(this.maxBudget, this.budget + earned);
    this.refilledAt = now;
    if (this.budget < 1)
      throw new Refusal(429, 'limit', 'too many bad tokens are arriving to check a new one now');
  }

  private async learnFrom<Result>(
    caller: Caller,
    workspace: string,
    decide: () => Promise<Result>,
  ): Promise<Result> {
    try {
      const result = await decide();
      this.identities.noteAccepted(caller);
      return result;
    } catch (error) {
      if (error instanceof Refusal && error.code === 401) {
        this.identities.noteRefused(caller);
        if (this.isEnabled) this.rejected.set(caller.key, error);
      } else if (error instanceof UnverifiedDenial) {
        this.identities.noteRefused(caller);
        // The token may be good in another workspace.
        this.rejected.set(`${caller.key} ${workspace}`, error);
      } else if (error instanceof Refusal && !(error instanceof Outage)) {
        this.identities.noteAccepted(caller);
      }
      throw error;
    }
  }

  private async inQueue<Result>(key: string, task: () => Promise<Result>): Promise<Result> {
    const refusal = (): Refusal =>
      new Refusal(503, 'limit', 'too many requests are waiting for the API server');
    const queue =
      this.queues.get(key) ??
      new Semaphore(this.share, { length: this.limits.lookups, waitMs: QUEUE_WAIT_MS, refusal });
    this.queues.set(key, queue);
    try {
      return await queue.run(task);
    } finally {
      if (queue.isIdle && this.queues.get(key) === queue) this.queues.delete(key);
    }
  }
}

/** In place of `map`, for a decision that has no caller's share of lookups to draw on. */
export async function oneByOne<Item, Result>(
  items: readonly Item[],
  read: (item: Item) => Promise<Result>,
): Promise<Result[]> {
  const results = [];
  for (const item of items) results.push(await read(item));
  return results;
}
