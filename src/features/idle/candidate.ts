import { type Manifest, textAt } from '../../contract/dot-path.js';
import { missingLabel } from '../../contract/labels.js';
import type { ObjectRef } from '../../contract/object-ref.js';
import { clock } from '../../support/clock.js';
import { trimForSuspension } from './patches.js';
import { type IdlePolicy, suspendAt, suspendsAlike } from './policy.js';
import { credibleMarker, type IdleStatus, idleStatusOf } from './state.js';

/** A suspension that someone else reverses this soon is put down to a tool. */
const UNDONE_WITHIN_MS = 10 * 60_000;
/** Once may be a person. */
export const UNDONE_TOO_OFTEN = 2;
export const KEEPS_BEING_UNDONE =
  'something keeps undoing its suspension; if that is a GitOps tool, have it ignore the suspended fields';

/** An object that may come to be suspended, as a watch last showed it. Times are in milliseconds since the epoch. */
export interface Candidate {
  readonly ref: ObjectRef;
  readonly uid: string | undefined;
  readonly template: string | undefined;
  readonly idle: IdleStatus;
  readonly trimmed: Manifest;
  /** Its idle time counts from no earlier than this. */
  readonly since: number;
  /** When it was first seen suspended, if it is. */
  readonly suspendedAt: number | undefined;
  /** How many suspensions in a row were soon reversed by someone else. */
  readonly undone: number;
  /** Why it is to be woken with no call, if it is. */
  readonly wakeCause: string | undefined;
  /** Set once a patch has been sent for this version of the object. */
  retryAt?: number;
  failure?: string | undefined;
}

/** Undefined for an object that is neither to be suspended nor to be woken. */
export function candidateOf(
  ref: ObjectRef,
  object: Manifest,
  inForce: IdlePolicy | undefined,
  earlier: Candidate | undefined,
): Candidate | undefined {
  const now = clock.wallTime();
  const uid = textAt(object, 'metadata.uid');
  const before = earlier?.uid === uid ? earlier : undefined;
  const outdated = outdatedPolicy(object, before?.idle.policy, inForce);
  const policy = outdated ?? inForce;
  if (!policy) return undefined;
  const idle = idleStatusOf(object, policy);
  const unserved = missingLabel(object, ref.kind.selector);
  if (unserved && idle.suspension === 'none') return undefined;
  const missing = unserved ?? missingLabel(object, policy.selector);
  const wakeCause = outdated
    ? 'its Template no longer has the "suspend" that suspended it'
    : missing && `it lacks the label ${missing}`;
  return {
    ref,
    uid,
    template: ref.kind.contract ? undefined : textAt(object, 'spec.template'),
    idle,
    trimmed: trimForSuspension(object, policy),
    since: before && keepsCounting(before.idle, idle, now) ? before.since : now,
    suspendedAt: idle.suspension === 'suspended' ? (before?.suspendedAt ?? now) : undefined,
    undone: before ? timesUndone(before, idle, now) : 0,
    wakeCause: idle.suspension === 'suspended' ? wakeCause : undefined,
  };
}

/** The policy that has suspended the object, if the one in force could not wake it. Only its fields may be restored. */
function outdatedPolicy(
  object: Manifest,
  earlier: IdlePolicy | undefined,
  inForce: IdlePolicy | undefined,
): IdlePolicy | undefined {
  if (!earlier || earlier === inForce || suspendsAlike(earlier, inForce)) return undefined;
  return idleStatusOf(object, earlier).suspension === 'suspended' ? earlier : undefined;
}

/** When it is to be suspended, if nothing calls it. */
export function dueAt({ idle, since }: Candidate, now: number): number | undefined {
  if (idle.suspension !== 'none' || idle.exemption) return undefined;
  return suspendAt(idle.policy, Math.max(since, credibleMarker(idle, now) ?? 0));
}

export function mayNeedPatch(candidate: Candidate, now: number): boolean {
  if (now < (candidate.retryAt ?? 0)) return false;
  if (candidate.wakeCause || candidate.idle.suspension === 'overridden') return true;
  return now >= (dueAt(candidate, now) ?? Infinity);
}

/** Not for an object that has just become one to suspend. Nor if its marker has gone back, since a replica may hold the newer one. */
function keepsCounting(before: IdleStatus, idle: IdleStatus, now: number): boolean {
  if (before.exemption || before.suspension !== 'none' || before.policy !== idle.policy) return false;
  if (idle.markedAt === before.markedAt) return true;
  return (credibleMarker(idle, now) ?? 0) > (before.markedAt ?? 0);
}

function timesUndone(
  { suspendedAt, undone, idle: before }: Candidate,
  idle: IdleStatus,
  now: number,
): number {
  if (suspendedAt === undefined || idle.suspension === 'suspended') return undone;
  const isUndone = idle.wokenAt === before.wokenAt && !idle.exemption && now - suspendedAt < UNDONE_WITHIN_MS;
  return isUndone ? undone + 1 : 0;
}
