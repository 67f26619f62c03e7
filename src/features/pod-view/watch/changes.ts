import { INITIAL_EVENTS_END, type WatchEvent } from '../../../contract/collection.js';
import { annotationOf, textAt } from '../../../contract/dot-path.js';
import type { ObjectRef } from '../../../contract/object-ref.js';
import { summariesOf } from '../pod-summary.js';
import type { Bookmark } from './follower.js';
import { type Change, changeOf } from './history.js';
import type { MemberChanges } from './member-changes.js';

/** An event of the source as the changes of Pods, in the ref's namespace. */
export function changesIn(
  event: WatchEvent,
  { kind, namespace }: ObjectRef,
  members?: MemberChanges,
): (Change | Bookmark)[] {
  const { type, object } = event;
  const resourceVersion = textAt(object, 'metadata.resourceVersion');
  const version = BigInt(resourceVersion ?? 0);
  if (type === 'BOOKMARK') {
    const isEnd = annotationOf(object, INITIAL_EVENTS_END) === 'true';
    const annotations = isEnd ? { [INITIAL_EVENTS_END]: 'true' } : undefined;
    return [{ type, version, metadata: { resourceVersion, annotations } }];
  }
  const summaries = summariesOf(kind, object, namespace);
  if (!members) return summaries.map((summary) => changeOf(type, version, { summary, object }));
  // The object tells of other members, and no member's Pod needs it.
  return members
    .follow(event, summaries)
    .map(({ type, summary }) => changeOf(type, version, { summary, object: {} }));
}
