import { listAt, type Manifest } from '../../../contract/dot-path.js';
import type { Kind } from '../../../contract/object-ref.js';

/** A role that names more objects, or has more text in their names, counts as being about all of them. */
const MAX_NAMES = 100;
const MAX_LENGTH = 4096;

/** The objects that a role may be about: those of these names, or all. */
export type RoleScope = readonly string[] | 'all';

/** It errs towards more. It only tells whom to ask about again, and never whether they are allowed. */
export function scopeOfRole(role: Manifest, kinds: readonly Kind[]): RoleScope {
  const rules = listAt(role, 'rules').filter((rule) => kinds.some((kind) => isAbout(rule, kind)));
  const lists = rules.map((rule) => listAt(rule, 'resourceNames').map(String));
  const names = [...new Set(lists.flat())];
  const isTooLarge = names.length > MAX_NAMES || names.join('').length > MAX_LENGTH;
  return isTooLarge || lists.some((list) => list.length === 0) ? 'all' : names;
}

function isAbout(rule: unknown, { group, resource }: Kind): boolean {
  const owners = listAt(rule, 'resources').map((name) => String(name).split('/')[0]);
  return (
    listAt(rule, 'apiGroups').some((name) => name === group || name === '*') &&
    owners.some((name) => name === resource || name === '*')
  );
}
