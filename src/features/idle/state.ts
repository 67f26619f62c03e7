import { annotationOf, field, isRecord, jsonIn, type Manifest, walk } from '../../contract/dot-path.js';
import { missingLabel } from '../../contract/labels.js';
import { type IdlePolicy, type SuspendedField, writeIntervalMs } from './policy.js';

export const LAST_ACTIVITY = 'sluice.dev/last-activity';
export const SUSPENDED = 'sluice.dev/suspended';
export const WOKEN = 'sluice.dev/woken';
export const KEEP_AWAKE = 'sluice.dev/keep-awake';

const WHEN_SCALED = 'spec.persistentVolumeClaimRetentionPolicy.whenScaled';
/** A marker further ahead than this, or than the time between writes, is not put down to another replica's clock. */
const MAX_SKEW_MS = 60_000;
/** After a wake, how long the Pods of before may still be about to end: at least, and at most. */
const SETTLE_MS = { min: 350, max: 5000 };

/** What an object says of its own idleness. Times are in milliseconds since the epoch. */
export interface IdleStatus {
  readonly policy: IdlePolicy;
  readonly markedAt: number | undefined;
  readonly wokenAt: number | undefined;
  /** `overridden` still has the annotation, but someone else has changed a suspended field. */
  readonly suspension: 'none' | 'suspended' | 'overridden';
  /** Why it is not to be suspended, if it is not. */
  readonly exemption: string | undefined;
}

declare module '../../core/call/instance.js' {
  interface Instance {
    /** Set if the contract's `idle` is in force. */
    idle?: IdleStatus | undefined;
  }
}

export function idleStatusOf(object: Manifest, policy: IdlePolicy): IdleStatus {
  return {
    policy,
    markedAt: timeIn(annotationText(object, LAST_ACTIVITY)),
    wokenAt: wokenAtOf(object),
    suspension: suspensionOf(object, policy),
    exemption: exemptionOf(object, policy),
  };
}

export function wokenAtOf(object: Manifest): number | undefined {
  return timeIn(annotationText(object, WOKEN));
}

/** The marker's time, unless that is far in the future. */
export function credibleMarker({ markedAt, policy }: IdleStatus, now: number): number | undefined {
  const skewMs = Math.min(MAX_SKEW_MS, writeIntervalMs(policy.afterMs));
  return markedAt !== undefined && markedAt <= now + skewMs ? markedAt : undefined;
}

/** Until when calls wait for the workload, if it was woken lately. */
export function wakeDeadline({ wokenAt, policy }: IdleStatus, now: number): number | undefined {
  if (wokenAt === undefined || wokenAt > now + MAX_SKEW_MS || now >= wokenAt + policy.wakeMs)
    return undefined;
  return Math.min(wokenAt, now) + policy.wakeMs;
}

/**
 * Whether the object's controller has had time to act on the last suspension. If a wake follows that closely,
 * the old Pods still look ready, and would be ended under the call.
 */
export function hasSettled(object: Manifest, { wokenAt = 0 }: IdleStatus, now: number): boolean {
  const age = Math.abs(now - wokenAt);
  const isBehind =
    Number(walk(object, 'status.observedGeneration')) < Number(walk(object, 'metadata.generation'));
  return age >= (isBehind ? SETTLE_MS.max : SETTLE_MS.min);
}

/** The `replaced` of the annotation. Anyone who may annotate the object can have written it. */
export function replacedIn(object: Manifest): unknown {
  return field(jsonIn(annotationText(object, SUSPENDED) ?? ''), 'replaced');
}

/** The fields that the suspension is of. The operator may have added others to `suspend` since. */
export function suspendedFields(object: Manifest, { fields }: IdlePolicy): readonly SuspendedField[] {
  const replaced = replacedIn(object);
  const named = fields.filter(({ path }) => hasPath(replaced, path));
  return named.length > 0 ? named : fields;
}

export function valueAt(root: unknown, path: readonly string[]): unknown {
  return path.reduce(field, root);
}

/** Unlike `valueAt`, it tells a null from a field that is absent. */
export function hasPath(root: unknown, path: readonly string[]): boolean {
  const parent = valueAt(root, path.slice(0, -1));
  return isRecord(parent) && Object.hasOwn(parent, path.at(-1) ?? '');
}

function suspensionOf(object: Manifest, policy: IdlePolicy): IdleStatus['suspension'] {
  if (policy.fields.length === 0 || annotationText(object, SUSPENDED) === undefined) return 'none';
  if (matches(object, suspendedFields(object, policy))) return 'suspended';
  return isOfOtherFields(object, policy) ? 'none' : 'overridden';
}

/** An earlier `suspend` wrote the annotation, which is the only record of what that replaced. */
function isOfOtherFields(object: Manifest, { fields }: IdlePolicy): boolean {
  const replaced = replacedIn(object);
  if (!isRecord(replaced) || Object.keys(replaced).length === 0) return false;
  return !fields.some(({ path }) => hasPath(replaced, path));
}

function exemptionOf(object: Manifest, policy: IdlePolicy): string | undefined {
  const { fields, selector } = policy;
  if (fields.length === 0) return 'idle has no "suspend"';
  if (isOfOtherFields(object, policy))
    return 'an earlier "suspend" has suspended it; run "sluice wake --all" with that config';
  const missing = missingLabel(object, selector);
  if (missing) return `it lacks the label ${missing}`;
  if (walk(object, WHEN_SCALED) === 'Delete')
    return `its ${WHEN_SCALED} is Delete, so it would lose its volumes`;
  if (annotationText(object, KEEP_AWAKE)?.toLowerCase() === 'true')
    return `it has the annotation ${KEEP_AWAKE}`;
  if (walk(object, 'metadata.deletionTimestamp')) return 'it is being deleted';
  if (matches(object, fields)) return 'it already matches "suspend"';
  const odd = fields.find((each) => !isRestorable(object, each));
  return odd && `its ${odd.path.join('.')} is not a ${typeof odd.value}, so a wake could not restore it`;
}

function matches(object: Manifest, fields: readonly SuspendedField[]): boolean {
  return fields.every(({ path, value }) => valueAt(object, path) === value);
}

/** A merge patch would replace a list or a scalar that stands on the way to the field. */
function isRestorable(object: Manifest, { path, value }: SuspendedField): boolean {
  return path.every((_, index) => {
    const found = valueAt(object, path.slice(0, index + 1));
    const wanted = index === path.length - 1 ? typeof value : 'object';
    return found === undefined || (typeof found === wanted && !Array.isArray(found));
  });
}

export function annotationText(object: Manifest | undefined, key: string): string | undefined {
  const value = annotationOf(object, key);
  return typeof value === 'string' ? value : undefined;
}

function timeIn(text: string | undefined): number | undefined {
  const time = Date.parse(text ?? '');
  return Number.isNaN(time) ? undefined : time;
}
