import type { Config } from '../../config/config.js';
import type { Caller } from '../../contract/caller.js';
import { type Manifest, textAt } from '../../contract/dot-path.js';
import type { ObjectRef } from '../../contract/object-ref.js';
import { Outage, Refusal } from '../../contract/refusal.js';
import type { Source } from '../../sources/source.js';
import { clock } from '../../support/clock.js';
import { within } from '../../support/deadline.js';
import type { Identities } from '../auth/identities.js';
import type { Instance } from '../call/instance.js';
import { copyOf, keyOf, type ObjectRequest } from '../call/object-request.js';
import type { Plan } from '../call/plan.js';
import type { Route } from '../transport/route.js';
import type { Transport } from '../transport/transport.js';
import { Cache, type CacheEntry, type CacheReads, SHORT_TTL_MS } from './cache.js';
import { transportOf } from './checks.js';
import type { DecisionContext, DecisionHooks } from './context.js';
import { checkServed, decide, recheck } from './decide.js';
import { LookupCaches } from './lookup-caches.js';
import type { LookupLimiter } from './lookup-limiter.js';
import { type LookupSources, Lookups } from './lookups.js';

const MAX_BYTES = 80 * 1024 * 1024;
const PLAN_BYTES = 2000;
const USUAL_CALLER_BYTES = 3000;
const SWEEP_MS = 10_000;
/** For queueing and all the lookups of one decision. */
const DECISION_TIMEOUT_MS = 5500;

/** Request in, plan out. It keeps whole decisions, so that a warm request costs one lookup and no promise. */
export class Planner {
  readonly transport: Transport;
  private readonly sources: LookupSources;
  /** A plan keeps its caller, who may have hundreds of groups. These are the bytes beyond a usual one's. */
  private readonly callerBytes = new WeakMap<Plan, number>();
  private readonly plans = new Cache<Plan>('plan', {
    maxBytes: MAX_BYTES,
    bytesOf: (plan) => PLAN_BYTES + (this.callerBytes.get(plan) ?? 0) + (plan.bytes ?? 0),
    // The lookups keep their failures; keeping them here too would double how long one lasts.
    failureMs: 0,
  });
  private readonly sweeper = clock
    .setInterval(() => {
      for (const cache of [this.plans, ...this.sources.caches.all]) cache.sweep();
    }, SWEEP_MS)
    .unref();

  constructor(
    private readonly config: Config,
    private readonly source: Source,
    private readonly limiter: LookupLimiter,
    identities: Identities,
    private readonly hooks: readonly DecisionHooks[],
  ) {
    const { authorizer, watching } = source;
    const store = watching?.store ?? source.store;
    const caches = new LookupCaches(config.cacheSeconds * 1000);
    const incarnationOf = (object: Manifest): string =>
      [textAt(object, 'metadata.uid'), ...hooks.map((each) => each.incarnationOf?.(object))].join();
    this.transport = transportOf(config);
    const { catalog } = config;
    this.sources = { authorizer, store, watching, caches, identities, incarnationOf, catalog };
    authorizer.onChange?.(() => {
      this.plans.clear();
      caches.clearAuthorizations();
      identities.forgetNames();
    });
    store.onChange?.(() => {
      this.plans.clear();
      caches.clearObjects();
    });
  }

  /** The plan if it is at hand. One that is about to expire is refreshed behind the request. */
  cached(request: ObjectRequest, now: number): Plan | undefined {
    const entry = this.plans.peek(keyOf(request), now);
    if (entry === undefined) return undefined;
    if (now >= entry.refreshAt) this.refresh(request, entry, now);
    this.plans.hits++;
    return entry.value;
  }

  async plan(request: ObjectRequest): Promise<Plan> {
    const deciding = this.plans.read(keyOf(request), () => this.decide(request, false), false);
    return (await inTime(deciding)).value;
  }

  /** Outside the caller's share of lookups, which they could fill on purpose to put off the end of their streams. */
  async recheck(request: ObjectRequest, openedAt: number): Promise<Instance | undefined> {
    const context = this.context();
    await context.lookups.requireAccount(request.caller, openedAt);
    return request.recheck ? request.recheck() : recheck(request, context);
  }

  /** Runs a feature's own checks or reads, within the caller's share of lookups. */
  read<Result>(
    caller: Caller,
    workspace: string,
    task: (context: DecisionContext) => Promise<Result>,
  ): Promise<Result> {
    return inTime(this.limiter.run(caller, () => task(this.context()), workspace));
  }

  /** For a call that needs no right: throws unless the source accepts the caller's token. */
  async checkToken(caller: Caller, workspace: string | undefined): Promise<void> {
    const { authorizer, identities } = this.sources;
    if (caller.type !== 'token' || identities.isAccepted(caller)) return;
    await this.limiter
      .run(caller, () => authorizer.identify(caller, workspace), workspace)
      .catch((error: unknown) => {
        // A token that is denied is still a good one, and what it may do is for the API server to say.
        if (!(error instanceof Refusal && (error.code === 403 || error.code === 404))) throw error;
      });
  }

  /** Within no caller's share, so whoever uses it must bound its reads. It remembers them, so take one for each task. */
  context(lookups = new Lookups(this.sources), renew?: () => Promise<Route>): DecisionContext {
    return { config: this.config, transport: this.transport, hooks: this.hooks, lookups, renew };
  }

  /** For looking at one workload again and again, past the shared caches and the watches. */
  uncachedContexts(): () => DecisionContext {
    const own = { store: this.source.store, watching: undefined, caches: new LookupCaches(0) };
    const sources = { ...this.sources, ...own, ttlMs: { volatile: 0, stable: SHORT_TTL_MS } };
    return () => this.context(new Lookups(sources));
  }

  /** Whether the object itself is no reason to refuse a call. */
  serves(ref: ObjectRef, object: Manifest): boolean {
    try {
      checkServed(ref, object, { hooks: this.hooks });
      return true;
    } catch {
      return false;
    }
  }

  /** Drops all that is cached for an object. */
  forget(ref: ObjectRef): void {
    this.sources.caches.tokens.invalidate(ref.key);
    this.source.watching?.store.markStale(ref);
  }

  cacheReads(): CacheReads[] {
    return [this.plans, ...this.sources.caches.all];
  }

  close(): void {
    clock.clear(this.sweeper);
    for (const cache of [this.plans, ...this.sources.caches.all]) cache.clear();
  }

  private refresh(request: ObjectRequest, entry: CacheEntry<Plan>, now: number): void {
    // A denial has removed the entry by then, and the next request hears it.
    this.plans.read(keyOf(request), () => this.decide(request, true), true).catch(() => {});
    entry.refreshAt = now + SHORT_TTL_MS;
  }

  private decide(original: ObjectRequest, refresh: boolean): Promise<CacheEntry<Plan>> {
    const request = copyOf(original);
    const { caller, scope } = request;
    return this.limiter.run(caller, () => this.decideOnce(request, refresh, true), scope.ref.workspace);
  }

  private async decideOnce(
    request: ObjectRequest,
    refresh: boolean,
    mayRetry: boolean,
  ): Promise<CacheEntry<Plan>> {
    const { caller } = request;
    const lookups = new Lookups(this.sources, refresh, (items, read) =>
      this.limiter.map(caller, items, read),
    );
    let plan: Plan;
    const renew = async (): Promise<Route> => {
      const { route, verb } = await this.plan(request);
      if (route && verb?.type === plan.verb?.type) return route;
      throw new Refusal(409, 'contract', 'the contract changed during the request; try again');
    };
    try {
      plan = await decide(request, this.context(lookups, renew));
    } catch (error) {
      // A refusal must not rest on an object that may have become ready since it was cached.
      const wasStale = isAboutObjects(error) && lookups.dependencies.invalidateAll();
      if (wasStale && mayRetry) return this.decideOnce(request, refresh, false);
      throw error;
    }
    const callerBytes = JSON.stringify(caller).length * 2 - USUAL_CALLER_BYTES;
    if (callerBytes > 0) this.callerBytes.set(plan, callerBytes);
    return lookups.dependencies.conclude(plan);
  }
}

function isAboutObjects(error: unknown): boolean {
  return error instanceof Refusal && !(error instanceof Outage) && error.code !== 401 && error.code !== 403;
}

function inTime<Result>(deciding: Promise<Result>): Promise<Result> {
  return within(DECISION_TIMEOUT_MS, deciding, () => {
    throw new Outage('authorize', `no decision in ${DECISION_TIMEOUT_MS} ms`);
  });
}
