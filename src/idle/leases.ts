import { LRUCache } from 'lru-cache';
import type { Logger } from 'pino';
import { markerPatch } from '../contract/idle-patches.js';
import { writeIntervalMs } from '../contract/idle-policy.js';
import { credibleMarker, type IdleStatus, idleStatusOf } from '../contract/idle-state.js';
import { detailOf, messageOf } from '../contract/refusal.js';
import type { Instance } from '../decision/plan.js';
import type { ObjectWriter } from '../sources/object-writer.js';
import { clock } from '../support/clock.js';
import { Semaphore } from '../support/semaphore.js';
import { namesOf } from './transitions.js';

const MAX_LEASES = 100_000;
const MAX_BACKGROUND_WRITES = 32;
const MAX_RETRY_MS = 10_000;
/** For this long after a failed write, calls do not wait for the next try. */
const UNLEASED_MS = 30_000;

export type IdleInstance = Instance & { readonly idle: IdleStatus };

export function hasIdle(instance: Instance | undefined): instance is IdleInstance {
  return instance?.idle !== undefined;
}

/** What this replica knows of one object's use. Times are in milliseconds since the epoch. */
export interface Lease {
  /** The newest marker that it has seen stored while the object was not suspended, and the wake before that. */
  markedAt: number;
  wokenAt: number | undefined;
  lastActivity: number | undefined;
  lastType: string;
  lastVerb: string | undefined;
  writing: Promise<IdleStatus | undefined> | undefined;
  /** A marker would then only make the wake's patch conflict, and that writes one anyway. */
  isBeingWoken: boolean;
  failure: { readonly at: number; readonly message: string } | undefined;
}

/**
 * The marker on an object is a lease: no replica suspends the object until `afterSeconds` after it. So while
 * the marker is young, a call may be relayed with no question to anyone.
 */
export class Leases {
  readonly counts = { written: 0, failed: 0 };
  private readonly leases = new LRUCache<string, Lease>({ maxSize: MAX_LEASES, sizeCalculation: () => 1 });
  private readonly background = new Semaphore(MAX_BACKGROUND_WRITES);

  /** `onSuspended` hears of an object that was suspended under an active call. */
  constructor(
    private readonly writer: ObjectWriter,
    private readonly log: Logger,
    private readonly onSuspended: (instance: IdleInstance) => void,
  ) {}

  peek(uid: string | undefined): Readonly<Lease> | undefined {
    return this.leases.peek(uid ?? '');
  }

  /** Whether a call may be relayed on a plan that rests on this view of the object. */
  holds(instance: IdleInstance): boolean {
    const { policy, wokenAt } = instance.idle;
    const now = clock.wallTime();
    const { markedAt, failure, wokenAt: lastWake } = this.observe(instance, now);
    if (lastWake === wokenAt && now - markedAt < policy.afterMs / 2) return true;
    return policy.fields.length === 0 || (failure !== undefined && now - failure.at < UNLEASED_MS);
  }

  /** Writes a marker. Gives what the object then says, or undefined if the write has failed. */
  renew(instance: IdleInstance): Promise<IdleStatus | undefined> {
    const lease = this.observe(instance, clock.wallTime());
    lease.writing ??= this.write(instance, lease).finally(() => {
      lease.writing = undefined;
    });
    return lease.writing;
  }

  /** Notes activity, and renews the marker behind the call if it is due. */
  touch(instance: IdleInstance, type: string): void {
    const now = clock.wallTime();
    const lease = this.observe(instance, now);
    lease.lastActivity = now;
    lease.lastType = type;
    lease.lastVerb = instance.verb;
    const intervalMs = writeIntervalMs(instance.idle.policy.afterMs);
    if (now - lease.markedAt < intervalMs || lease.writing || lease.isBeingWoken) return;
    if (lease.failure && now - lease.failure.at < Math.min(intervalMs, MAX_RETRY_MS)) return;
    lease.writing = this.background
      .run(() => this.write(instance, lease))
      .then((status) => {
        lease.writing = undefined;
        if (status?.suspension === 'suspended') this.onSuspended(instance);
        return status;
      });
  }

  /** Takes in what an object says. */
  observe({ uid = '', idle }: Pick<IdleInstance, 'uid' | 'idle'>, now: number): Lease {
    const lease = this.leases.get(uid) ?? this.create(uid);
    const markedAt = idle.suspension === 'suspended' ? undefined : credibleMarker(idle, now);
    if (markedAt !== undefined && markedAt > lease.markedAt) {
      lease.markedAt = markedAt;
      lease.wokenAt = idle.wokenAt;
    }
    return lease;
  }

  /** For shutdown. */
  settled(): Promise<unknown> {
    return Promise.all([...this.leases.values()].map(({ writing }) => writing));
  }

  private create(uid: string): Lease {
    const lease = {
      markedAt: 0,
      wokenAt: undefined,
      lastActivity: undefined,
      lastType: '',
      lastVerb: undefined,
      writing: undefined,
      isBeingWoken: false,
      failure: undefined,
    };
    this.leases.set(uid, lease);
    return lease;
  }

  private async write({ ref, uid, idle }: IdleInstance, lease: Lease): Promise<IdleStatus | undefined> {
    const now = new Date(clock.wallTime());
    try {
      const result = await this.writer.patch(ref, markerPatch(uid, now));
      if (result.type === 'conflict') throw new Error('the object has been deleted or replaced');
      if (result.type === 'invalid') throw new Error(result.message);
      const status = idleStatusOf(result.object, idle.policy);
      if (status.markedAt !== now.getTime()) throw new Error('the API server has dropped the annotation');
      this.counts.written++;
      lease.failure = undefined;
      if (status.suspension !== 'suspended') {
        lease.markedAt = status.markedAt;
        lease.wokenAt = status.wokenAt;
      }
      return status;
    } catch (error) {
      this.counts.failed++;
      lease.failure = { at: clock.wallTime(), message: messageOf(error) };
      this.log.warn({ ...namesOf(ref), error: detailOf(error) }, 'activity was not written');
      return undefined;
    }
  }
}
