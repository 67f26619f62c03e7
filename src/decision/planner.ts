import type { Config } from '../config/load.js';
import type { Caller } from '../contract/caller.js';
import { checkMethod, GET_ONLY } from '../contract/contract.js';
import type { ObjectRef } from '../contract/object-ref.js';
import { Outage, Refusal } from '../contract/refusal.js';
import type { Route } from '../relay/route.js';
import type { Source } from '../sources/source.js';
import { clock } from '../support/clock.js';
import { within } from '../support/deadline.js';
import { Semaphore } from '../support/semaphore.js';
import {
  type AccessRequest,
  copyOf,
  isForObject,
  keyOf,
  type ObjectRequest,
  type PreviewScope,
} from './access-request.js';
import { Cache, type CacheReads, type Dated, SHORT_TTL_MS } from './cache.js';
import { allow, type DecisionContext, decide, recheck } from './decide.js';
import { decidePassthrough } from './decide-passthrough.js';
import { decideForContainer, type ViewContext } from './decide-pod.js';
import { decideForPod, decideForPods } from './decide-pod-read.js';
import { allowSession, decideForPort } from './decide-port.js';
import { allowLink, checkPreviewMethod } from './decide-preview.js';
import { LookupCaches } from './lookup-caches.js';
import type { LookupLimiter } from './lookup-limiter.js';
import { type LookupSources, Lookups } from './lookups.js';
import type { NeedsWake } from './needs-wake.js';
import type { Instance, Plan } from './plan.js';
import { SharedWatches } from './shared-watches.js';
import type { StreamRequest } from './stream-rechecker.js';
import type { UserNames } from './user-names.js';
import { type WakeProbe, wakeProbe } from './wake-probe.js';

const MAX_BYTES = 80 * 1024 * 1024;
const PLAN_BYTES = 2000;
const MAX_WATCH_LOOKUPS = 16;
const USUAL_CALLER_BYTES = 3000;
const SWEEP_MS = 10_000;
/** For queueing and all the lookups of one decision. */
const DECISION_TIMEOUT_MS = 5500;

/** Request in, plan out. It keeps whole decisions, so that a warm request costs one lookup and no promise. */
export class Planner {
  private readonly sources: LookupSources;
  /** A plan keeps its caller, who may have hundreds of groups. These are the bytes beyond a usual one's. */
  private readonly callerBytes = new WeakMap<Plan, number>();
  private readonly plans = new Cache<Plan>('plan', {
    maxBytes: MAX_BYTES,
    bytesOf: (plan) =>
      PLAN_BYTES + (this.callerBytes.get(plan) ?? 0) + (plan.type === 'status' ? plan.json.length : 0),
    // The lookups keep their failures; keeping them here too would double how long one lasts.
    failureMs: 0,
  });
  private readonly watches: SharedWatches;
  private readonly watchLookups = new Semaphore(MAX_WATCH_LOOKUPS);
  private readonly sweeper = clock
    .setInterval(() => {
      for (const cache of [this.plans, ...this.sources.caches.all]) cache.sweep();
    }, SWEEP_MS)
    .unref();

  constructor(
    private readonly config: Config,
    private readonly source: Source,
    private readonly limiter: LookupLimiter,
    userNames: UserNames,
  ) {
    const { authorizer, watching } = source;
    const store = watching?.store ?? source.store;
    const caches = new LookupCaches(config.cacheSeconds * 1000);
    this.sources = { authorizer, store, watching, caches, userNames };
    this.watches = new SharedWatches(!config.files);
    authorizer.onChange?.(() => {
      this.plans.clear();
      caches.clearAuthorizations();
      userNames.clear();
    });
    store.onChange?.(() => {
      this.plans.clear();
      caches.clearObjects();
    });
  }

  /** The plan if it is at hand. One that is about to expire is refreshed behind the request. */
  cached(request: AccessRequest, now: number): Plan | undefined {
    if (!isForObject(request)) return undefined;
    const entry = this.plans.peek(keyOf(request), now);
    if (entry === undefined) return undefined;
    if (now >= entry.refreshAt) this.refresh(request, entry, now);
    this.plans.hits++;
    return entry.value;
  }

  async plan(request: AccessRequest): Promise<Plan> {
    const { scope, method, upgrade } = request;
    switch (scope.type) {
      case 'object':
        return this.planForObject({ ...request, scope });
      case 'container':
        return decideForContainer(
          { ...request, scope },
          this.viewContext(request.caller, scope.ref.workspace),
        );
      case 'pod':
        return decideForPod({ ...request, scope }, this.viewContext(request.caller, scope.ref.workspace));
      case 'pods':
        return decideForPods(
          { ...request, scope },
          this.viewContext(request.caller, scope.ref.workspace),
          this.source,
          this.watches,
        );
      case 'viewDiscovery':
        checkMethod(GET_ONLY, 'discovery', method, upgrade);
        await this.limiter.checkToken(request.caller, this.source.authorizer, scope.workspace);
        return { type: 'viewDiscovery', json: scope.json };
      case 'port':
        return decideForPort({ ...request, scope }, this.viewContext(request.caller, scope.ref.workspace));
      case 'previewLinks':
      case 'previewSignIn':
      case 'previewSignOut':
        return this.planForPreview({ ...request, scope });
      case 'passthrough':
        return decidePassthrough({ ...request, scope }, this.source, this.limiter);
      case 'discovery':
        checkMethod(GET_ONLY, 'discovery', method, upgrade);
        return { type: 'discovery' };
    }
  }

  /** Outside the caller's share of lookups, which they could fill on purpose to put off the end of their streams. */
  async recheck({ scope, ...request }: StreamRequest, openedAt: number): Promise<Instance | undefined> {
    const lookups = new Lookups(this.sources, false);
    await lookups.requireAccount(request.caller, openedAt);
    if (scope.type === 'pods') {
      await lookups.require(request.caller, scope.ref, { verb: scope.verb });
      return undefined;
    }
    const check = scope.isPortForward ? allowSession : recheck;
    return check({ ...request, scope }, { config: this.config, lookups });
  }

  /** Drops all that is cached for an object. */
  forget(ref: ObjectRef): void {
    this.sources.caches.versions.bump(ref.key);
    this.source.watching?.store.doubt(ref);
  }

  probeFor(needed: NeedsWake): WakeProbe {
    return wakeProbe(needed, this.config, { ...this.sources, store: this.source.store, watching: undefined });
  }

  cacheReads(): CacheReads[] {
    return [this.plans, ...this.sources.caches.all];
  }

  close(): void {
    clock.clear(this.sweeper);
    for (const cache of [this.plans, ...this.sources.caches.all]) cache.clear();
  }

  private viewContext(caller: Caller, workspace: string): ViewContext {
    // Afresh for each read: a watch makes many, and lookups remember what they have read.
    const context = (): DecisionContext => ({
      config: this.config,
      lookups: new Lookups(this.sources, false),
    });
    return {
      carriesSessions: this.sources.store.reach.type !== 'apiserver',
      read: (task) => inTime(this.limiter.run(caller, () => task(context()), workspace)),
      readForWatch: (task) => this.watchLookups.run(() => task(context())),
      userKey: () => this.limiter.userKeyOf(caller) ?? caller.key,
      canSuspend: this.config.canSuspend,
      plan: (request) => this.planForObject(request),
    };
  }

  private async planForPreview(request: AccessRequest<PreviewScope>): Promise<Plan> {
    const { caller, scope } = request;
    const { authorizer } = this.source;
    checkPreviewMethod(request);
    if (scope.type === 'previewSignOut') return scope;
    if (scope.type === 'previewSignIn') {
      const view = this.viewContext(caller, scope.of.ref.workspace);
      const { instance } = await view.read((context) => allow({ ...request, scope: scope.of }, context));
      return { type: 'previewSignIn', instance };
    }
    await this.limiter.checkToken(caller, authorizer, scope.workspace);
    const view = this.viewContext(caller, scope.workspace);
    return {
      ...scope,
      type: 'previewLink',
      allow: (link) => view.read((context) => allowLink(caller, link, context, this.source)),
    };
  }

  private async planForObject(request: ObjectRequest): Promise<Plan> {
    const deciding = this.plans.read(keyOf(request), () => this.decide(request, false), false);
    return (await inTime(deciding)).value;
  }

  private refresh(request: ObjectRequest, entry: Dated<Plan>, now: number): void {
    // A denial has removed the entry by then, and the next request hears it.
    this.plans.read(keyOf(request), () => this.decide(request, true), true).catch(() => {});
    entry.refreshAt = now + SHORT_TTL_MS;
  }

  private decide(asked: ObjectRequest, refresh: boolean): Promise<Dated<Plan>> {
    const request = copyOf(asked);
    const { caller, scope } = request;
    return this.limiter.run(caller, () => this.decideOnce(request, refresh, true), scope.ref.workspace);
  }

  private async decideOnce(
    request: ObjectRequest,
    refresh: boolean,
    mayRetry: boolean,
  ): Promise<Dated<Plan>> {
    const lookups = new Lookups(this.sources, refresh);
    const context = { config: this.config, lookups, limiter: this.limiter };
    let plan: Plan;
    const renew = async (): Promise<Route> => {
      const renewed = await this.planForObject(request);
      if ('route' in renewed && renewed.type === plan.type) return renewed.route;
      throw new Refusal(409, 'contract', 'the contract changed during the request; try again');
    };
    try {
      plan = await decide(request, context, renew);
    } catch (error) {
      // A refusal must not rest on an object that may have become ready since it was cached.
      const wasStale = isAboutObjects(error) && lookups.dependencies.invalidateAll();
      if (wasStale && mayRetry) return this.decideOnce(request, refresh, false);
      throw error;
    }
    const callerBytes = JSON.stringify(request.caller).length * 2 - USUAL_CALLER_BYTES;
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
