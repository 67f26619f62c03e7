import type { Identity } from '../../contract/caller.js';
import { annotationOf, isRecord, type Manifest, walk } from '../../contract/dot-path.js';
import { Blocked } from '../../contract/refusal.js';

export const BLOCKED_ANNOTATION = 'sluice.dev/blocked';
const MAX_REASON_LENGTH = 200;
/** What could move a terminal's cursor or reorder a line, and half of a character that was cut. */
const NOT_TEXT = /[\s\p{Cc}\p{Cs}\p{Bidi_Control}]+/gu;

/** The users and groups that may not call at all. */
export interface BlockList {
  readonly users: ReadonlySet<string>;
  readonly groups: ReadonlySet<string>;
}

export type Membership = Pick<Identity, 'user' | 'groups'>;

export function isEmpty({ users, groups }: BlockList): boolean {
  return users.size === 0 && groups.size === 0;
}

/** The refusal for someone whom the list names. */
export function blockOf(list: BlockList, { user, groups }: Membership): Blocked | undefined {
  if (list.users.has(user)) return new Blocked(`the user "${user}" is blocked`);
  const group = groups.find((name) => list.groups.has(name));
  return group === undefined ? undefined : new Blocked(`the group "${group}" is blocked`);
}

/** The annotation blocks whatever it holds: its value is only the reason. */
export function checkNotBlocked(object: Manifest): void {
  const annotations = walk(object, 'metadata.annotations');
  if (!isRecord(annotations) || !Object.hasOwn(annotations, BLOCKED_ANNOTATION)) return;
  const value = annotationOf(object, BLOCKED_ANNOTATION);
  const text = typeof value === 'string' ? value : '';
  const reason = text.slice(0, MAX_REASON_LENGTH).replace(NOT_TEXT, ' ').trim();
  throw new Blocked(`this object is blocked: ${reason || 'no reason is given'}`);
}
