import { field, isRecord, type Manifest, walk } from './dot-path.js';
import { noSuchObject, type ObjectRef } from './object-ref.js';
import { Refusal } from './refusal.js';

export type Labels = Readonly<Record<string, string>>;

export function carries(labels: Labels, required: Labels): boolean {
  for (const key in required) if (field(labels, key) !== required[key]) return false;
  return true;
}

/** The first of `required` that the object does not carry, as `key=value`. */
export function missingLabel(
  object: Manifest,
  required: Readonly<Record<string, string>> = {},
): string | undefined {
  const labels = walk(object, 'metadata.labels');
  return Object.entries(required)
    .find(([key, value]) => field(labels, key) !== value)
    ?.join('=');
}

export function labelsOf(object: unknown, path = 'metadata.labels'): Record<string, string> {
  const labels = walk(object, path);
  const entries = Object.entries(isRecord(labels) ? labels : {});
  return Object.fromEntries(
    entries.filter((entry): entry is [string, string] => typeof entry[1] === 'string'),
  );
}

/** As a list or a watch takes it. */
export function labelSelectorOf(required: Readonly<Record<string, string>> = {}): string {
  return Object.entries(required)
    .map((label) => label.join('='))
    .join();
}

/** For a caller who may read the object, and so may be told why it is not served. */
export function checkSelected(ref: ObjectRef, object: Manifest): void {
  const missing = missingLabel(object, ref.kind.selector);
  if (missing === undefined) return;
  throw new Refusal(404, 'authorize', `${noSuchObject(ref).message} among those with the label ${missing}`);
}
