import { startsWithAll, type WatchQuery } from '../../../contract/collection.js';
import type { ObjectRef } from '../../../contract/object-ref.js';
import { type NameSelector, parseFieldSelector, parseLabelSelector } from '../../../contract/selectors.js';
import { Semaphore } from '../../../support/semaphore.js';
import { yieldIfDue } from '../../../support/time-slice.js';
import type { PodSummary } from '../pod-summary.js';
import type { PodEvent, ShownPod } from '../pods.js';
import type { PodsRequest } from '../pods-request.js';
import type { ShowPods } from '../show-pods.js';
import type { Bookmark, Change } from './history.js';

const SLICE_MS = 2;
/** How many Pods a watcher who catches up is sent in one turn. */
const BATCH = 100;

/** A caller who has been allowed to watch. */
export interface Watcher {
  /** Aborts when it leaves. */
  readonly signal: AbortSignal;
  readonly isBackedUp: boolean;
  /** The watch is open. It may be called twice. */
  begin(): void;
  /** It takes the event even while backed up, and answers for the memory. */
  send(event: PodEvent): void;
  drained(): Promise<void>;
}

/** What a watcher has asked for, and has the right to. */
export interface Wanted {
  readonly ref: ObjectRef;
  readonly query: WatchQuery & PodsRequest['selectors'];
}

const writing = new Semaphore(1);

/** All watches write in turn, and leave the event loop to other calls in between. */
function inWritingTurn(write: () => void): Promise<void> {
  return writing.run(async () => {
    await yieldIfDue(SLICE_MS);
    write();
  });
}

/** The version after which a watch begins, unless it begins with all objects or from now. */
export function startOf(query: WatchQuery): bigint | undefined {
  return (!startsWithAll(query) && BigInt(query.resourceVersion ?? 0)) || undefined;
}

/** A watcher on one feed, which may bring more than the watcher may see. */
export class Follower {
  readonly start: bigint | undefined;
  /** The feed's selector is not its own, so it must be told each Pod's earlier labels. */
  readonly needsState: boolean;
  hasSent = false;
  private readonly names: NameSelector;
  private readonly hasLabels: (labels: PodSummary['labels']) => boolean;
  /** What it has yet to be sent, while it catches up. */
  private pending: (Change | Bookmark)[] | undefined;

  constructor(
    readonly watcher: Watcher,
    private readonly wanted: Wanted,
    feedSelector: string,
  ) {
    const { query } = wanted;
    this.start = startOf(query);
    this.needsState = query.labelSelector !== feedSelector;
    this.names = parseFieldSelector(query.fieldSelector);
    this.hasLabels = this.needsState ? parseLabelSelector(query.labelSelector) : () => true;
  }

  /** Its right is to one namespace, or to one name, if it has asked for only that. */
  readonly maySee = ({ namespace, name }: PodSummary): boolean =>
    (this.wanted.ref.namespace ?? namespace) === namespace && this.names.matches(name);

  isOwed(change: Change | Bookmark): boolean {
    return (
      change.version > (this.start ?? -1n) && (change.type === 'BOOKMARK' || this.maySee(change.summary))
    );
  }

  deliver(change: Change | Bookmark, pod: ShownPod | undefined): Promise<void> {
    return inWritingTurn(() => (this.pending ? this.pending.push(change) : this.send(change, pod)));
  }

  /** What is delivered meanwhile follows these. */
  async catchUp(missed: (Change | Bookmark)[], show: ShowPods): Promise<void> {
    const pending = missed.filter((change) => this.isOwed(change));
    this.pending = pending;
    while (pending.length > 0 && !this.watcher.signal.aborted) {
      const batch = pending.splice(0, BATCH);
      const pods = await show(batch.filter((change) => change.type !== 'BOOKMARK'));
      await inWritingTurn(() => {
        for (const change of batch) this.send(change, change.type === 'BOOKMARK' ? undefined : pods.shift());
      });
    }
    this.pending = undefined;
  }

  private send(change: Change | Bookmark, pod: ShownPod | undefined): void {
    const event = change.type === 'BOOKMARK' ? change : pod && this.eventOf(change, pod);
    if (!event) return;
    this.hasSent ||= event.type !== 'BOOKMARK';
    this.watcher.send(event);
  }

  /** A Pod that comes into the selection is added, and one that leaves it is deleted, as an API server would say. */
  private eventOf({ type, before }: Change, pod: ShownPod): PodEvent | undefined {
    if (!this.needsState) return { type, pod };
    const wasSelected = before !== undefined && this.hasLabels(before);
    if (type !== 'DELETED' && this.hasLabels(pod.labels))
      return { type: wasSelected ? 'MODIFIED' : 'ADDED', pod };
    return wasSelected ? { type: 'DELETED', pod: { ...pod, labels: before } } : undefined;
  }
}
