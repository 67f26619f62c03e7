import { textAt } from '../../contract/dot-path.js';
import { Outage } from '../../contract/refusal.js';
import { OLDEST } from '../../core/confinement/replicas.js';
import type { Planner } from '../../core/decision/planner.js';
import type { ObjectWriter } from '../../sources/kubernetes/writer.js';
import { clock } from '../../support/clock.js';
import { Semaphore } from '../../support/semaphore.js';
import type { ActivityMarkers, IdleInstance } from './activity-markers.js';
import { isOverdue, NeedsWake } from './needs-wake.js';
import { restore } from './restore.js';
import { idleStatusOf } from './state.js';
import type { Transitions } from './transitions.js';

/** Most workloads that come up at all do so soon. A slow one is asked after less often. */
const POLL = { firstMs: 125, laterMs: 200, laterAfterMs: 10_000 };
/** Probes have these turns at the API server, and no more, however many workloads are waking. */
const MAX_PROBES = 16;
const MAX_PROBES_PER_OBJECT = 2;

/** `overdue` is the last refusal, if `wakeSeconds` have passed since the wake. */
type Waiter = (overdue: NeedsWake | undefined) => void;

/** Brings suspended objects back. All calls for an object share one patch, and all for a verb share one wait. */
export class Waker {
  private readonly patches = new Map<string, Promise<void>>();
  private readonly waits = new Map<string, Set<Waiter>>();
  private readonly begunAt = new Map<string, number>();
  private readonly probes = new Semaphore(MAX_PROBES);
  private readonly probesByObject = new Map<string, Semaphore>();
  private isClosed = false;

  constructor(
    private readonly planner: Planner,
    private readonly probeFor: (needed: NeedsWake) => () => Promise<void>,
    private readonly writer: ObjectWriter,
    private readonly markers: ActivityMarkers,
    private readonly transitions: Transitions,
  ) {}

  /** Resolves once the object is no longer suspended, whoever has woken it. Throws a Refusal. */
  wake(instance: IdleInstance, cause: string, callId?: string): Promise<void> {
    const { ref } = instance;
    const pending = this.patches.get(ref.key);
    if (pending) return pending;
    const state = this.markers.observe(instance, clock.wallTime());
    state.isBeingWoken = true;
    const patching = this.patch(instance, cause, callId)
      .then(() => this.planner.forget(ref))
      .catch((error: unknown) => {
        this.transitions.noteFailure('woken', ref, error);
        throw error;
      })
      .finally(() => {
        state.isBeingWoken = false;
        this.patches.delete(ref.key);
      });
    this.patches.set(ref.key, patching);
    return patching;
  }

  /** Calls `onOver` when the request is worth deciding again, or time is up. Gives a function that stops waiting. */
  wait(needed: NeedsWake, onOver: Waiter): () => void {
    const { ref, component, verb, replica, pod } = needed.request.scope;
    const key = `${ref.key} ${component} ${verb} ${replica} ${JSON.stringify(pod)}`;
    const waiters = this.waits.get(key) ?? new Set();
    if (!this.waits.has(key)) {
      this.waits.set(key, waiters);
      // A caller can make up any number of replicas' ids and ports, so such a wait ends with its last call.
      const isWanted = (): boolean => waiters.size > 0 || (!pod && (replica ?? OLDEST) === OLDEST);
      void this.poll(needed, isWanted).then((overdue) => {
        this.waits.delete(key);
        this.planner.forget(ref);
        for (const waiter of waiters) waiter(overdue);
      });
    }
    waiters.add(onOver);
    return () => waiters.delete(onOver);
  }

  close(): void {
    this.isClosed = true;
  }

  private async patch(instance: IdleInstance, cause: string, callId: string | undefined): Promise<void> {
    const { ref, uid } = instance;
    const { policy } = instance.idle;
    const { writer, planner, markers, transitions } = this;
    const woken = await restore(writer, ref, policy, (object) => {
      // Otherwise the call is decided again, and hears what has become of the object.
      if (!planner.serves(ref, object) || textAt(object, 'metadata.uid') !== uid) return false;
      markers.observe({ uid, idle: idleStatusOf(object, policy) }, clock.wallTime());
      return true;
    });
    if (!woken) return;
    markers.observe({ uid, idle: idleStatusOf(woken, policy) }, clock.wallTime());
    void transitions.note('woken', { ref, policy, object: woken, cause, callId });
    this.begunAt.set(ref.key, clock.now());
    clock.setTimeout(() => this.forgetStart(ref.key, policy.wakeMs), policy.wakeMs).unref();
  }

  private async poll(needed: NeedsWake, isWanted: () => boolean): Promise<NeedsWake | undefined> {
    const { ref, idle } = needed.instance;
    const probe = this.probeFor(needed);
    const startedAt = clock.now();
    let last = needed;
    const waitedMs = (): number => clock.now() - startedAt;
    while (waitedMs() < (idle?.policy.wakeMs ?? 0) && !this.isClosed) {
      // Also before the first try, so that a call which is decided again and again cannot spin.
      await clock.sleep(waitedMs() < POLL.laterAfterMs ? POLL.firstMs : POLL.laterMs);
      try {
        if (!isWanted()) return undefined;
        await this.inTurn(ref.key, probe);
        // Once time is up, a probe takes any ready Pod, even one that does not listen.
        if (isOverdue(last)) return last;
        this.noteAwake(ref.key);
        return undefined;
      } catch (error) {
        if (error instanceof NeedsWake && error.state === 'waking') last = error;
        else if (!(error instanceof Outage)) return isOverdue(last) ? last : undefined;
      }
    }
    return last.state === 'waking' && !this.isClosed ? last : undefined;
  }

  /** So that one object's probes, however many, keep no other's waiting. */
  private async inTurn(key: string, probe: () => Promise<void>): Promise<void> {
    const own = this.probesByObject.get(key) ?? new Semaphore(MAX_PROBES_PER_OBJECT);
    this.probesByObject.set(key, own);
    try {
      await own.run(() => this.probes.run(probe));
    } finally {
      if (own.isIdle && this.probesByObject.get(key) === own) this.probesByObject.delete(key);
    }
  }

  private noteAwake(key: string): void {
    const begunAt = this.begunAt.get(key);
    this.begunAt.delete(key);
    if (begunAt !== undefined) this.transitions.wakeTimes.observe((clock.now() - begunAt) / 1000);
  }

  /** Unless the object has been woken again since. */
  private forgetStart(key: string, wakeMs: number): void {
    if (clock.now() - (this.begunAt.get(key) ?? 0) >= wakeMs - 1) this.begunAt.delete(key);
  }
}
