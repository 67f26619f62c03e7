import { sha256 } from '../../../contract/caller.js';
import { INITIAL_EVENTS_END, type WatchEvent } from '../../../contract/collection.js';
import { annotationOf, textAt } from '../../../contract/dot-path.js';
import type { ObjectRef } from '../../../contract/object-ref.js';
import { Refusal } from '../../../contract/refusal.js';
import { type PodSummary, summariesOf } from '../pod-summary.js';
import { type Bookmark, type Change, changeOf } from './history.js';

const MAX_MEMBERS = 10_000;

export interface PodChange {
  readonly type: 'ADDED' | 'MODIFIED' | 'DELETED';
  readonly summary: PodSummary;
}

/** Turns the changes of objects into those of their members, so that a watcher hears nothing of other members. */
export class MemberChanges {
  /** A hash of what was last shown, by the object's name and then by namespace. */
  private readonly shown = new Map<string, Map<string, string>>();
  private count = 0;

  /** `summaries` are the object's members that the watcher may see. */
  follow({ type, object }: WatchEvent, summaries: readonly PodSummary[]): PodChange[] {
    const name = textAt(object, 'metadata.name') ?? '';
    const present = type === 'DELETED' ? [] : summaries;
    const before = this.shown.get(name) ?? new Map<string, string>();
    const after = new Map(present.map((summary) => [summary.namespace, hashOf(summary)]));
    this.count += after.size - before.size;
    if (this.count > MAX_MEMBERS)
      throw new Refusal(
        400,
        'limit',
        `a watch follows at most ${MAX_MEMBERS} members; give a namespace or a selector`,
      );
    if (after.size > 0) this.shown.set(name, after);
    else this.shown.delete(name);

    const changes: PodChange[] = [];
    const uid = textAt(object, 'metadata.uid');
    const resourceVersion = textAt(object, 'metadata.resourceVersion');
    const gone = { name, uid, resourceVersion, createdAt: undefined, labels: {}, template: undefined };
    for (const namespace of before.keys())
      if (!after.has(namespace))
        changes.push({ type: 'DELETED', summary: { ...gone, namespace, ready: 'False', state: 'NotReady' } });
    for (const summary of present) {
      const earlier = before.get(summary.namespace);
      if (earlier !== after.get(summary.namespace))
        changes.push({ type: earlier ? 'MODIFIED' : 'ADDED', summary });
    }
    // Only the last has the new version, so a watcher who is cut off between two resumes from before them all.
    const previous = Number(resourceVersion) > 1 ? `${BigInt(resourceVersion ?? 0) - 1n}` : resourceVersion;
    return changes.map((change, index) =>
      index === changes.length - 1
        ? change
        : { type: change.type, summary: { ...change.summary, resourceVersion: previous } },
    );
  }
}

function hashOf(summary: PodSummary): string {
  return sha256(JSON.stringify({ ...summary, resourceVersion: undefined }));
}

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
    return [{ type, version, bytes: 0, metadata: { resourceVersion, annotations } }];
  }
  const summaries = summariesOf(kind, object, namespace);
  if (!members) return summaries.map((summary) => changeOf(type, version, { summary, object }));
  // The object tells of other members, and no member's Pod needs it.
  return members
    .follow(event, summaries)
    .map(({ type, summary }) => changeOf(type, version, { summary, object: {} }));
}
