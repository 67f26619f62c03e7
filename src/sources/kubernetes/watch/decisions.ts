import type { ObjectRef } from '../../../contract/object-ref.js';
import { clock } from '../../../support/clock.js';
import { InvalidationToken } from '../../../support/invalidation.js';
import type { RoleScope } from './role-scope.js';

/** More than the caches hold. Past it, the oldest is dropped. */
const MAX_DECISIONS = 100_000;
/** Lets changes gather, and the API server's authorizer catch up with them. */
const STEP_MS = 200;
const MIN_DROPS_PER_STEP = 100;
/** Longer than any review takes. */
const MAX_REVIEW_MS = 10_000;
/** In one namespace. Past this, a change counts as being about all of it. */
const MAX_NAMES = 1000;
const ALL = '*';

/** A right that the API server has allowed. */
class Decision extends InvalidationToken {
  constructor(
    readonly ref: ObjectRef,
    readonly expiresAt: number,
  ) {
    super();
  }
}

/** Where RBAC has changed, and when. */
class Changes {
  /** By namespace and then by name, either of which may be `*`. */
  private readonly times = new Map<string, Map<string, number>>();

  add(namespace: string | undefined, scope: RoleScope): void {
    const now = clock.now();
    const times = this.times.get(namespace ?? ALL) ?? new Map<string, number>();
    this.times.set(namespace ?? ALL, times);
    for (const name of scope === 'all' || times.size >= MAX_NAMES ? [ALL] : scope) times.set(name, now);
  }

  /** Whether a change since that time may bear on the object. */
  affect({ namespace, name }: ObjectRef, since = 0): boolean {
    return Math.max(this.lastIn(ALL, name), this.lastIn(namespace ?? ALL, name)) >= since;
  }

  forgetBefore(time: number): void {
    for (const [namespace, times] of this.times) {
      for (const [name, at] of times) if (at < time) times.delete(name);
      if (times.size === 0) this.times.delete(namespace);
    }
  }

  /** It runs for every kept decision at each change, so it allocates nothing. */
  private lastIn(namespace: string, name: string): number {
    const times = this.times.get(namespace);
    return Math.max(times?.get(ALL) ?? -Infinity, times?.get(name) ?? -Infinity);
  }
}

interface Batch {
  readonly changes: Changes;
  dueAt: number;
}

/** The decisions that are kept for `decisionSeconds`. Those that a change of RBAC may affect are dropped, a share at a time. */
export class Decisions {
  listener: ((isAffected: (ref: ObjectRef) => boolean) => void) | undefined;
  /** Oldest first. */
  private readonly kept = new Set<Decision>();
  private readonly recent = new Changes();
  private gathering: Batch | undefined;

  constructor(
    private readonly cacheMs: number,
    private readonly decisionMs: number,
  ) {}

  /** Undefined for an answer that followed a change closely: the API server's authorizer may not have known of it. */
  keep(ref: ObjectRef, askedAt: number): InvalidationToken | undefined {
    if (this.recent.affect(ref, askedAt - this.cacheMs)) return undefined;
    for (const oldest of this.kept) {
      if (oldest.expiresAt > askedAt && this.kept.size < MAX_DECISIONS) break;
      this.drop(oldest);
    }
    const decision = new Decision(ref, askedAt + this.decisionMs);
    this.kept.add(decision);
    return decision;
  }

  /** `madeAfter` is the earliest that the change can have been made. Its decisions are dropped within `cacheSeconds` of that. */
  noteChange(namespace: string | undefined, scope: RoleScope, madeAfter: number): void {
    if (scope.length === 0) return;
    if (!this.gathering) {
      this.gathering = { changes: new Changes(), dueAt: Infinity };
      void this.dropAffected(this.gathering);
    }
    this.gathering.dueAt = Math.min(this.gathering.dueAt, madeAfter + this.cacheMs);
    for (const changes of [this.gathering.changes, this.recent]) changes.add(namespace, scope);
  }

  private async dropAffected(batch: Batch): Promise<void> {
    await step();
    this.gathering = undefined;
    this.recent.forgetBefore(clock.now() - this.cacheMs - MAX_REVIEW_MS);
    const { changes, dueAt } = batch;
    const left = [...this.kept].filter(({ ref }) => changes.affect(ref)).sort(byObject);
    // Each share is a range of objects, so that a stream is rechecked just after its own decision is dropped.
    for (let from = ''; ; await step()) {
      const steps = Math.max(1, Math.floor((dueAt - clock.now()) / STEP_MS));
      const size = Math.max(MIN_DROPS_PER_STEP, Math.ceil(left.length / steps));
      const until = left[size]?.ref.key;
      const share = left.splice(0, size);
      for (const decision of share) this.drop(decision);
      this.recheck(changes, from, until);
      if (until === undefined) return;
      from = until;
    }
  }

  /** Twice: the first may get an answer from before the change, which was not kept here and lasts for `cacheSeconds`. */
  private recheck(changes: Changes, from: string, until: string | undefined): void {
    const tell = (): void =>
      this.listener?.(
        (ref) => changes.affect(ref) && ref.key >= from && (until === undefined || ref.key < until),
      );
    tell();
    clock.setTimeout(tell, this.cacheMs + STEP_MS).unref();
  }

  private drop(decision: Decision): void {
    decision.isCurrent = false;
    this.kept.delete(decision);
  }
}

function step(): Promise<void> {
  return clock.sleep(STEP_MS, { ref: false });
}

function byObject({ ref: a }: Decision, { ref: b }: Decision): number {
  return Number(a.key > b.key) - Number(a.key < b.key);
}
