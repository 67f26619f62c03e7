import { field, listAt, type Manifest, textAt } from '../../contract/dot-path.js';
import { Refusal } from '../../contract/refusal.js';
import { FIELD_MANAGER } from '../../sources/kubernetes/writer.js';
import { type IdlePolicy, isScalar } from './policy.js';
import { hasPath, LAST_ACTIVITY, replacedIn, SUSPENDED, suspendedFields, valueAt, WOKEN } from './state.js';

// Every change that the gateway makes to a tenant's object, each as a merge patch.
// All but the marker's apply only to the version of the object that they were made from.

type Leaf = readonly [path: readonly string[], value: unknown];

/** It applies to any version of the object, but not to another object of that name. */
export function markerPatch(uid: string | undefined, now: Date): Manifest {
  return patchOf([[['metadata', 'uid'], uid], annotation(LAST_ACTIVITY, now.toISOString())]);
}

export function suspendPatch(object: Manifest, { fields }: IdlePolicy, now: Date): Manifest {
  const replaced = patchOf(fields.map(({ path }) => [path, valueAt(object, path) ?? null]));
  return patchOf([
    ...fields.map(({ path, value }): Leaf => [path, value]),
    annotation(SUSPENDED, JSON.stringify({ at: now.toISOString(), replaced })),
    versionOf(object),
  ]);
}

/** All of an object that `suspendPatch` needs. */
export function trimForSuspension(object: Manifest, { fields }: IdlePolicy): Manifest {
  return patchOf([...fields.map(({ path }): Leaf => [path, valueAt(object, path)]), versionOf(object)]);
}

/** The paths come from the operator's `suspend`, and only the values from the annotation. */
export function wakePatch(object: Manifest, policy: IdlePolicy, now: Date): Manifest {
  const replaced = replacedIn(object);
  const restored = suspendedFields(object, policy).map(({ path, value }): Leaf => {
    const before = valueAt(replaced, path) ?? null;
    const fits = before === null || (isScalar(before) && typeof before === typeof value);
    if (hasPath(replaced, path) && fits) return [path, before];
    throw cannotWake(`its replaced.${path.join('.')} must be a ${typeof value} or null`);
  });
  return patchOf([...restored, ...resumed(object, now), annotation(WOKEN, now.toISOString())]);
}

/** For an object that someone else has brought back. */
export function releasePatch(object: Manifest, now: Date): Manifest {
  return patchOf(resumed(object, now));
}

/**
 * Gives up the fields that the gateway has set, or a server-side apply of them would conflict. The patch that
 * sets them cannot do this: the API server adds the entry after it. Undefined if the gateway owns none.
 */
export function disownPatch(object: Manifest, { fields }: IdlePolicy): Manifest | undefined {
  const entries = listAt(object, 'metadata.managedFields');
  const ownsField = (entry: unknown): boolean =>
    field(entry, 'manager') === FIELD_MANAGER &&
    fields.some(({ path }) => hasPath(entry, ['fieldsV1', ...path.map((key) => `f:${key}`)]));
  const others = entries.filter((entry) => !ownsField(entry));
  if (others.length === entries.length) return undefined;
  // An empty list means "no change", and a list of one empty entry means "none".
  return patchOf([[['metadata', 'managedFields'], others.length > 0 ? others : [{}]], versionOf(object)]);
}

export function cannotWake(problem: string): Refusal {
  const message = `the annotation ${SUSPENDED} does not say how to wake the workload: ${problem}`;
  return new Refusal(409, 'resolve', message);
}

function resumed(object: Manifest, now: Date): Leaf[] {
  return [annotation(SUSPENDED, null), annotation(LAST_ACTIVITY, now.toISOString()), versionOf(object)];
}

function annotation(key: string, value: string | null): Leaf {
  return [['metadata', 'annotations', key], value];
}

function versionOf(object: Manifest): Leaf {
  const version = textAt(object, 'metadata.resourceVersion');
  if (!version) throw new Error('the object has no resourceVersion');
  return [['metadata', 'resourceVersion'], version];
}

function patchOf(leaves: readonly Leaf[]): Manifest {
  const keys = new Set(leaves.map(([[key]]) => key));
  return Object.fromEntries(
    [...keys].map((key) => {
      const below = leaves
        .filter(([[first]]) => first === key)
        .map(([[, ...rest], value]): Leaf => [rest, value]);
      return [key, below[0]?.[0].length === 0 ? below[0][1] : patchOf(below)];
    }),
  );
}
