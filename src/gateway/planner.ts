import type { Config } from '../config/load.js';
import { Outage, Refusal } from '../contract/refusal.js';
import type { Route } from '../relay/route.js';
import { within } from '../support/deadline.js';
import type { Admission } from './admission.js';
import { Cache, type CacheReads, type Dated, DOUBT_MS } from './cache.js';
import { decide, recheck } from './decide.js';
import type { Lookups } from './lookups.js';
import { type Instance, keyOf, type Plan, type Question } from './plan.js';
import { Reading } from './reading.js';

const MAX_BYTES = 128 * 1024 * 1024;
const PLAN_BYTES = 2000;
const SWEEP_MS = 10_000;
/** For queueing and all the lookups of one decision. */
const DECISION_TIMEOUT_MS = 5500;

/** Keeps whole decisions, so that a warm request costs one lookup and no promise. */
export class Planner {
  private readonly plans = new Cache<Plan>('plan', {
    maxBytes: MAX_BYTES,
    bytesOf: (plan) => PLAN_BYTES + (plan.type === 'status' ? plan.json.length : 0),
    // The lookups keep their failures; keeping them here too would double how long one lasts.
    failureMs: 0,
  });
  private readonly sweeper = setInterval(() => {
    this.plans.sweep();
    this.lookups.sweep();
  }, SWEEP_MS).unref();

  constructor(
    private readonly config: Config,
    private readonly lookups: Lookups,
    private readonly admission: Admission,
  ) {}

  /** The plan if it is at hand. One that is about to expire is refreshed behind the request. */
  cached(question: Question, now: number): Plan | undefined {
    const entry = this.plans.peek(keyOf(question), now);
    if (entry !== undefined && now >= entry.refreshAt) this.refresh(question, entry, now);
    if (entry !== undefined) this.plans.hits++;
    return entry?.value;
  }

  async plan(question: Question): Promise<Plan> {
    const reading = this.plans.read(keyOf(question), () => this.decide(question, false), false);
    const { value } = await within(DECISION_TIMEOUT_MS, reading, () => {
      throw new Outage('authorize', `no decision in ${DECISION_TIMEOUT_MS} ms`);
    });
    return value;
  }

  /** Outside the caller's lane, which they could fill on purpose to put off the end of their streams. */
  recheck(question: Question): Promise<Instance> {
    return recheck(question, { config: this.config, lookups: this.lookups, reading: new Reading(false) });
  }

  cacheReads(): CacheReads[] {
    return [this.plans, ...this.lookups.caches];
  }

  clear(): void {
    this.plans.clear();
    this.lookups.clear();
  }

  close(): void {
    clearInterval(this.sweeper);
    this.clear();
  }

  private refresh(question: Question, entry: Dated<Plan>, now: number): void {
    // A denial has removed the entry by then, and the next request hears it.
    this.plans.read(keyOf(question), () => this.decide(question, true), true).catch(() => {});
    entry.refreshAt = now + DOUBT_MS;
  }

  private async decide(question: Question, refresh: boolean): Promise<Dated<Plan>> {
    const { config, lookups } = this;
    const reading = new Reading(refresh);
    const renew = async (): Promise<Route> => {
      const renewed = await this.plan(question);
      if ('route' in renewed && renewed.type === plan.type) return renewed.route;
      throw new Refusal(409, 'contract', 'the contract changed during the request; try again');
    };
    const plan = await this.admission.run(question.caller, () =>
      decide(question, { config, lookups, reading, renew }),
    );
    return reading.conclude(plan);
  }
}
