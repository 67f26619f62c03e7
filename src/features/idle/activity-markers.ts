import { LRUCache } from 'lru-cache';
import { messageOf } from '../../contract/refusal.js';
import type { Instance } from '../../core/call/instance.js';
import type { ActivityWrites } from '../../core/telemetry/activity-writes.js';
import type { ObjectWriter } from '../../sources/kubernetes/writer.js';
import { clock } from '../../support/clock.js';
import { Semaphore } from '../../support/semaphore.js';
import { markerPatch } from './patches.js';
import { writeIntervalMs } from './policy.js';
import { credibleMarker, type IdleStatus, idleStatusOf } from './state.js';
import { namesOf } from './transitions.js';

const MAX_MARKERS = 100_000;
const MAX_BACKGROUND_WRITES = 32;
const MAX_RETRY_MS = 10_000;
/** For this long after a failed write, calls do not wait for the next try. */
const UNMARKED_MS = 30_000;

export type IdleInstance = Instance & { readonly idle: IdleStatus };

export function hasIdle(instance: Instance | undefined): instance is IdleInstance {
  return instance?.idle !== undefined;
}

/** What this replica knows of one object's use. Times are in milliseconds since the epoch. */
interface MarkerState {
  /** The newest marker that it has seen stored while the object was not suspended, and the wake before that. */
  markedAt: number;
  wokenAt?: number | undefined;
  lastActivity?: number;
  lastType: string;
  lastVerb?: string | undefined;
  writing?: Promise<IdleStatus | undefined> | undefined;
  /** A marker would then only make the wake's patch conflict, and that writes one anyway. */
  isBeingWoken?: boolean;
  failure?: { readonly at: number; readonly message: string } | undefined;
}

/**
 * No replica suspends an object until `afterSeconds` after its marker. So while
 * the marker is young, a call may be relayed with no question to anyone.
 */
export class ActivityMarkers {
  private readonly states = new LRUCache<string, MarkerState>({
    maxSize: MAX_MARKERS,
    sizeCalculation: () => 1,
  });
  private readonly background = new Semaphore(MAX_BACKGROUND_WRITES);

  /** `onSuspended` hears of an object that was suspended under an active call. */
  constructor(
    private readonly writer: ObjectWriter,
    private readonly writes: ActivityWrites,
    private readonly onSuspended: (instance: IdleInstance) => void,
  ) {}

  peek(uid: string | undefined): Readonly<MarkerState> | undefined {
    return this.states.peek(uid ?? '');
  }

  /** Whether a call may be relayed on a plan that was made from this version of the object. */
  isFresh(instance: IdleInstance): boolean {
    const { policy, wokenAt } = instance.idle;
    const now = clock.wallTime();
    const { markedAt, failure, wokenAt: lastWake } = this.observe(instance, now);
    if (lastWake === wokenAt && now - markedAt < policy.afterMs / 2) return true;
    return policy.fields.length === 0 || (failure !== undefined && now - failure.at < UNMARKED_MS);
  }

  /** Writes a marker. Gives what the object then says, or undefined if the write has failed. */
  renew(instance: IdleInstance): Promise<IdleStatus | undefined> {
    const state = this.observe(instance, clock.wallTime());
    state.writing ??= this.write(instance, state).finally(() => {
      state.writing = undefined;
    });
    return state.writing;
  }

  /** Notes activity, and renews the marker behind the call if it is due. */
  touch(instance: IdleInstance, type: string): void {
    const now = clock.wallTime();
    const state = this.observe(instance, now);
    state.lastActivity = now;
    state.lastType = type;
    state.lastVerb = instance.verb;
    const intervalMs = writeIntervalMs(instance.idle.policy.afterMs);
    if (now - state.markedAt < intervalMs || state.writing || state.isBeingWoken) return;
    if (state.failure && now - state.failure.at < Math.min(intervalMs, MAX_RETRY_MS)) return;
    state.writing = this.background
      .run(() => this.write(instance, state))
      .then((status) => {
        state.writing = undefined;
        if (status?.suspension === 'suspended') this.onSuspended(instance);
        return status;
      });
  }

  /** Takes in what an object says. */
  observe({ uid = '', idle }: Pick<IdleInstance, 'uid' | 'idle'>, now: number): MarkerState {
    const known = this.states.get(uid);
    const state = known ?? { markedAt: 0, lastType: '' };
    if (!known) this.states.set(uid, state);
    const markedAt = idle.suspension === 'suspended' ? undefined : credibleMarker(idle, now);
    if (markedAt !== undefined && markedAt > state.markedAt) {
      state.markedAt = markedAt;
      state.wokenAt = idle.wokenAt;
    }
    return state;
  }

  /** For shutdown. */
  settled(): Promise<unknown> {
    return Promise.all([...this.states.values()].map(({ writing }) => writing));
  }

  private async write(instance: IdleInstance, state: MarkerState): Promise<IdleStatus | undefined> {
    try {
      const status = await this.writes.run(namesOf(instance.ref), () => this.patch(instance));
      state.failure = undefined;
      if (status.suspension !== 'suspended') {
        state.markedAt = status.markedAt;
        state.wokenAt = status.wokenAt;
      }
      return status;
    } catch (error) {
      state.failure = { at: clock.wallTime(), message: messageOf(error) };
      return undefined;
    }
  }

  private async patch({ ref, uid, idle }: IdleInstance): Promise<IdleStatus & { markedAt: number }> {
    const markedAt = clock.wallTime();
    const result = await this.writer.patch(ref, markerPatch(uid, new Date(markedAt)));
    if (result.type === 'conflict') throw new Error('the object has been deleted or replaced');
    if (result.type === 'invalid') throw new Error(result.message);
    const status = idleStatusOf(result.object, idle.policy);
    if (status.markedAt !== markedAt) throw new Error('the API server has dropped the annotation');
    return { ...status, markedAt };
  }
}
