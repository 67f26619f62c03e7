import { field, type Manifest, walk } from '../../contract/dot-path.js';
import { noSuchObject, type ObjectRef } from '../../contract/object-ref.js';
import { Refusal } from '../../contract/refusal.js';

// One object stands for many namespaces here, so no message or answer may tell of any but the caller's.

function memberOf({ kind, namespace }: ObjectRef, object: Manifest): unknown {
  return kind.members && field(walk(object, kind.members.path), namespace ?? '');
}

/** The refusal is that for no object at all, which is all that the caller is entitled to know. */
export function checkMember(ref: ObjectRef, object: Manifest): void {
  if (ref.kind.members && memberOf(ref, object) === undefined) throw noSuchObject(ref);
}

export function checkMemberReady(ref: ObjectRef, object: Manifest): void {
  const { members } = ref.kind;
  if (!members || walk(memberOf(ref, object), members.field) === members.equals) return;
  const path = `${members.path}.${ref.namespace}.${members.field}`;
  throw new Refusal(409, 'resolve', `the member is not ready: ${path} is not ${members.equals}`);
}

/** What `fromStatus` shows. */
export function visibleStatus(ref: ObjectRef, object: Manifest): unknown {
  const { members } = ref.kind;
  if (!members) return field(object, 'status') ?? {};
  return { [members.field]: walk(memberOf(ref, object), members.field) };
}
