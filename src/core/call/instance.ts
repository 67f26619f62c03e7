import type { Contract } from '../../contract/contract.js';
import type { ObjectRef } from '../../contract/object-ref.js';
import type { Refusal } from '../../contract/refusal.js';

/**
 * The object that a plan is for, as it was when the caller was allowed in.
 * A feature declares the fields that its `inspect` adds.
 */
export interface Instance {
  readonly ref: ObjectRef;
  readonly uid: string | undefined;
  /** When this was decided, by `clock.now()`. */
  readonly seenAt: number;
  readonly contract: Contract;
  /** The verb that was asked for. */
  readonly verb: string | undefined;
  /** Where the plan's verb led, if it can be a stream. A stream ends when this changes. */
  readonly destination?: string;
  /** From a recheck: why a stream may no longer be open on that replica, if it may not. */
  readonly refusalFor?: (replica: string) => Refusal | undefined;
  /** Its workload has just been started, so its old Pods will not do. */
  isStarting?: boolean;
  /** How soon the end of work on it must be noticed, if that matters. */
  activityIntervalMs?: number;
}
