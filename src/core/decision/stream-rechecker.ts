import type { ObjectRef } from '../../contract/object-ref.js';
import { asRefusal, Outage, Reconnect, Refusal } from '../../contract/refusal.js';
import { clock } from '../../support/clock.js';
import { Semaphore } from '../../support/semaphore.js';
import type { Instance } from '../call/instance.js';
import { keyOf, type ObjectRequest } from '../call/object-request.js';

const MAX_TIMER_MS = 2 ** 31;
const OUTAGE_GRACE_MS = 5 * 60_000;
/** Well under `limits.lookups`: one change of RBAC can be about every stream. */
const MAX_EXTRA_CHECKS_AT_ONCE = 32;

export interface OpenStream {
  instance: Instance | undefined;
  readonly replica?: string | undefined;
  fail(refusal: Refusal): void;
}

/** The streams that one caller has open on one instance, by the request that each was allowed on. */
interface Pair {
  readonly groups: Map<string, Group>;
  timer?: NodeJS.Timeout;
}

interface Group {
  readonly request: ObjectRequest;
  readonly calls: Set<OpenStream>;
  /** Of the first, in milliseconds since the epoch. */
  readonly openedAt: number;
  /** Set while rechecks get no answer. */
  giveUpAt?: number | undefined;
  awaitsExtraCheck?: boolean;
}

interface Young {
  readonly request: ObjectRequest;
  readonly openedAt: number;
  readonly timer: NodeJS.Timeout;
}

/** Open streams, upgrades and tunnels, which stay open only while they would still be allowed. */
export class StreamRechecker {
  private readonly pairs = new Map<string, Pair>();
  /** Most requests on a proxy verb end in milliseconds, and should cost no more than a timer. */
  private readonly young = new Map<OpenStream, Young>();
  /** For callers with no token, who cannot be authenticated again. */
  private readonly expiries = new Map<OpenStream, NodeJS.Timeout>();
  private readonly extraChecks = new Semaphore(MAX_EXTRA_CHECKS_AT_ONCE);

  constructor(
    private readonly recheck: (request: ObjectRequest, openedAt: number) => Promise<Instance | undefined>,
    private readonly intervalMs: number,
    private readonly identityMs = Infinity,
  ) {}

  add(call: OpenStream, request: ObjectRequest): void {
    const openedAt = clock.wallTime();
    const lifetimeMs = this.expiryOf(request, openedAt) - openedAt;
    const youngMs = Math.ceil(Math.min(this.intervalMs / 10, lifetimeMs / 2));
    const timer = clock.setTimeout(this.enrol, youngMs, call, request, openedAt);
    this.young.set(call, { request, openedAt, timer });
  }

  remove(call: OpenStream, request: ObjectRequest): void {
    clock.clear(this.young.get(call)?.timer);
    if (this.young.delete(call)) return;
    clock.clear(this.expiries.get(call));
    this.expiries.delete(call);
    const pair = this.pairs.get(pairKey(request));
    const group = pair?.groups.get(groupKey(request));
    if (!pair || !group?.calls.delete(call)) return;
    if (group.calls.size === 0) pair.groups.delete(groupKey(request));
    if (pair.groups.size > 0) return;
    clock.clear(pair.timer);
    this.pairs.delete(pairKey(request));
  }

  /** Rechecks the streams on these objects now, as well as in their turn. */
  recheckNow(isAffected: (ref: ObjectRef) => boolean): void {
    for (const [call, { request, openedAt, timer }] of this.young) {
      if (!isAffected(request.scope.ref)) continue;
      clock.clear(timer);
      this.enrol(call, request, openedAt);
    }
    for (const { groups } of this.pairs.values())
      for (const group of groups.values()) if (isAffected(group.request.scope.ref)) this.checkSoon(group);
  }

  private checkSoon(group: Group): void {
    if (group.awaitsExtraCheck) return;
    group.awaitsExtraCheck = true;
    void this.extraChecks.run(async () => {
      group.awaitsExtraCheck = false;
      if (group.calls.size > 0) await this.check(group);
    });
  }

  private readonly enrol = (call: OpenStream, request: ObjectRequest, openedAt: number): void => {
    this.young.delete(call);
    const leftMs = Math.max(0, this.expiryOf(request, openedAt) - clock.wallTime());
    if (leftMs < MAX_TIMER_MS)
      this.expiries.set(call, clock.setTimeout(this.expire, leftMs, call, request).unref());
    let pair = this.pairs.get(pairKey(request));
    if (!pair) {
      pair = { groups: new Map() };
      this.pairs.set(pairKey(request), pair);
      // Streams that open together, as after a restart, must not be rechecked together.
      this.schedule(pair, this.intervalMs * (0.15 + Math.random() * 0.7));
    }
    const group = pair.groups.get(groupKey(request)) ?? { request, openedAt, calls: new Set() };
    pair.groups.set(groupKey(request), group);
    group.calls.add(call);
  };

  private expiryOf({ caller, scope }: ObjectRequest, openedAt: number): number {
    if (scope.grant) return scope.grant.expiresAt;
    return caller.type === 'user' ? openedAt + this.identityMs : Infinity;
  }

  private readonly expire = (call: OpenStream, { scope }: ObjectRequest): void => {
    call.fail(scope.grant?.ended() ?? identityExpired(this.identityMs / 1000));
  };

  private schedule(pair: Pair, delayMs: number): void {
    pair.timer = clock.setTimeout(async () => {
      const nextAt = clock.now() + this.intervalMs * (0.8 + Math.random() * 0.1);
      // Together, so that they share their lookups.
      await Promise.all([...pair.groups.values()].map((group) => this.check(group)));
      if (pair.groups.size > 0) this.schedule(pair, Math.max(0, nextAt - clock.now()));
    }, delayMs);
  }

  private async check(group: Group): Promise<void> {
    // One that opens meanwhile was allowed on newer grounds than this check's.
    const calls = [...group.calls];
    try {
      const instance = await this.recheck(group.request, group.openedAt);
      group.giveUpAt = undefined;
      for (const call of calls) {
        const change =
          changeBetween(call.instance, instance) ?? (call.replica && instance?.refusalFor?.(call.replica));
        if (change) call.fail(change);
        else call.instance = instance;
      }
    } catch (error) {
      const refusal = asRefusal(error);
      if (refusal instanceof Outage || refusal.code === 500) {
        group.giveUpAt ??= clock.now() + OUTAGE_GRACE_MS * (0.9 + Math.random() * 0.2);
        if (clock.now() < group.giveUpAt) return;
      }
      for (const call of calls) call.fail(refusal);
    }
  }
}

function identityExpired(seconds: number): Refusal {
  const cause = `a stream through the API server lasts at most ${seconds} s (identitySeconds)`;
  return new Reconnect(401, 'authenticate', `${cause}; call again`);
}

function changeBetween(before: Instance | undefined, now: Instance | undefined): Refusal | undefined {
  if (before?.uid !== now?.uid)
    return new Refusal(409, 'authorize', 'the instance was deleted and created again');
  if (before?.destination !== now?.destination)
    return new Refusal(409, 'resolve', 'the verb now leads to another Service, port or path');
  return undefined;
}

function pairKey({ caller, scope }: ObjectRequest): string {
  return `${caller.key} ${scope.ref.key}`;
}

function groupKey(request: ObjectRequest): string {
  return `${request.recheck ? 'own' : 'verb'} ${keyOf(request)}`;
}
