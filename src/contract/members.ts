import { field, type Manifest, walk } from './dot-path.js';
import { Refusal } from './refusal.js';
import { noSuchObject, type Subject } from './subject.js';

// One object stands for many namespaces here, so no message or answer may tell of any but the caller's.

function memberOf({ kind, namespace }: Subject, object: Manifest): unknown {
  return kind.members && field(walk(object, kind.members.path), namespace ?? '');
}

/** The refusal is that for no object at all, which is all that the caller is entitled to know. */
export function checkMember(subject: Subject, object: Manifest): void {
  if (subject.kind.members && memberOf(subject, object) === undefined) throw noSuchObject(subject);
}

export function checkMemberReady(subject: Subject, object: Manifest): void {
  const { members } = subject.kind;
  if (!members || walk(memberOf(subject, object), members.field) === members.equals) return;
  const path = `${members.path}.${subject.namespace}.${members.field}`;
  throw new Refusal(409, 'resolve', `the member is not ready: ${path} is not ${members.equals}`);
}

/** What `fromStatus` shows. */
export function visibleStatus(subject: Subject, object: Manifest): unknown {
  const { members } = subject.kind;
  if (!members) return field(object, 'status') ?? {};
  return { [members.field]: walk(memberOf(subject, object), members.field) };
}
