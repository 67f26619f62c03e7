import type { Config } from '../config/load.js';
import { Refusal } from '../contract/refusal.js';
import type { Route } from '../relay/route.js';
import { Cache, type Dated, DOUBT_MS } from './cache.js';
import { decide } from './decide.js';
import type { Lookups } from './lookups.js';
import { keyOf, type Plan, type Question } from './plan.js';
import { Reading } from './reading.js';

const MAX_BYTES = 128 * 1024 * 1024;
const PLAN_BYTES = 2000;
const SWEEP_MS = 10_000;

/** Keeps whole decisions, so that a warm request costs one lookup and no promise. */
export class Planner {
  private readonly plans = new Cache<Plan>({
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
  ) {}

  /** The plan if it is at hand. One that is about to expire is refreshed behind the request. */
  cached(question: Question, now: number): Plan | undefined {
    const entry = this.plans.peek(keyOf(question), now);
    if (entry !== undefined && now >= entry.refreshAt) this.refresh(question, entry, now);
    return entry?.value;
  }

  async plan(question: Question): Promise<Plan> {
    return (await this.plans.read(keyOf(question), () => this.decide(question, false), false)).value;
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
    const plan = await decide(question, { config, lookups, reading, renew });
    return reading.conclude(plan);
  }
}
