import { INITIAL_EVENTS_END, startsWithAll, type WatchQuery } from '../../../contract/collection.js';
import { labelSelectorOf } from '../../../contract/labels.js';
import { clock } from '../../../support/clock.js';
import type { ShownPod } from '../pods.js';
import type { ShowPods } from '../show-pods.js';
import { Follower, startOf, type Wanted, type Watcher } from './follower.js';
import type { Bookmark, Change, History } from './history.js';

/** Bookmarks come about once a minute. A watch that is silent for longer may have lost its connection. */
const MAX_SILENCE_MS = 90_000;

export interface FeedTerms {
  /** What the source has selected by. */
  readonly labelSelector: string;
  /** How its watch began, in the words of `modeOf`. Absent for an informer's, which began with a whole list. */
  readonly mode?: string;
  /** By `clock.now()`. */
  readonly joinableUntil: number;
  readonly history: History;
  readonly show: ShowPods;
}

/** How a watcher's time on a feed has ended. With neither an error nor a version, the watch is over. */
export interface Ending {
  readonly error?: unknown;
  /** The watcher has had all up to this version, and needs another feed for the rest. */
  readonly resumeFrom?: bigint;
  readonly hasBegun: boolean;
  readonly hasSent: boolean;
}

export type OpenChanges = (signal: AbortSignal) => Promise<AsyncIterable<Change | Bookmark>>;

export function modeOf(query: WatchQuery): string {
  if (startsWithAll(query))
    return `all ${query.sendInitialEvents} ${query.allowWatchBookmarks} ${query.resourceVersion}`;
  return startOf(query) === undefined ? 'now' : 'resumed';
}

/** One stream of changes, for any number of watchers. Unless it is an informer's, it goes at the pace of the fastest. */
export class Feed {
  private readonly followers = new Map<Follower, (ending: Pick<Ending, 'error' | 'resumeFrom'>) => void>();
  private readonly stopped = new AbortController();
  private heardAt = clock.now();
  private version: bigint;
  private hasEndedInitialEvents: boolean;
  private isOpen = false;
  private isPaused = false;

  constructor(readonly terms: FeedTerms) {
    this.version = terms.history.floor ?? 0n;
    this.hasEndedInitialEvents = terms.mode === undefined;
  }

  get isEmpty(): boolean {
    return this.followers.size === 0;
  }

  /** Resolves when the changes end. An informer's watchers then go on elsewhere. */
  async run(open: OpenChanges): Promise<void> {
    const error = await this.dispatchAll(open).catch((failure: unknown) => failure);
    this.stop();
    const ending = this.terms.mode === undefined && !error ? { resumeFrom: this.version } : { error };
    for (const end of this.followers.values()) end(ending);
  }

  stop(): void {
    this.stopped.abort();
    this.terms.history.drop();
  }

  /** For the watcher whose query the feed is opened with. */
  lead(watcher: Watcher, wanted: Wanted): Promise<Ending> {
    const query = { ...wanted.query, resourceVersion: undefined };
    return this.follow(new Follower(watcher, { ...wanted, query }, this.terms.labelSelector), []);
  }

  /** Undefined if this feed cannot give the watcher all that it is owed, up to date. */
  join(watcher: Watcher, wanted: Wanted): Promise<Ending> | undefined {
    const { labelSelector, joinableUntil, history } = this.terms;
    const isFresh = clock.now() <= Math.min(joinableUntil, this.heardAt + MAX_SILENCE_MS);
    if (this.stopped.signal.aborted || this.isPaused || !isFresh) return undefined;
    // Only a feed of all that the kind serves holds what any other selector picks.
    const isWide = labelSelector === '' || labelSelector === labelSelectorOf(wanted.ref.kind.selector);
    if (wanted.query.labelSelector !== labelSelector && !(isWide && history.hasState)) return undefined;
    const follower = new Follower(watcher, wanted, labelSelector);
    const missed = this.missedBy(follower, wanted.query);
    return missed && this.follow(follower, missed);
  }

  private missedBy({ start, maySee }: Follower, query: WatchQuery): (Change | Bookmark)[] | undefined {
    const { mode, history } = this.terms;
    if (start !== undefined) return history.after(start);
    const isRecentEnough = mode === undefined && BigInt(query.resourceVersion ?? 0) <= this.version;
    if (!isRecentEnough && mode !== modeOf(query)) return undefined;
    if (!startsWithAll(query)) return [];
    const pods = history.snapshot(maySee);
    if (!pods || !query.sendInitialEvents || !this.hasEndedInitialEvents) return pods;
    const metadata = { resourceVersion: `${this.version}`, annotations: { [INITIAL_EVENTS_END]: 'true' } };
    return [...pods, { type: 'BOOKMARK', version: this.version, bytes: 0, metadata }];
  }

  private async follow(follower: Follower, missed: (Change | Bookmark)[]): Promise<Ending> {
    const { watcher } = follower;
    const leave = (): void => this.followers.get(follower)?.({});
    const ended = new Promise<Pick<Ending, 'error' | 'resumeFrom'>>((resolve) =>
      this.followers.set(follower, (ending) => {
        this.followers.delete(follower);
        resolve(ending);
      }),
    );
    watcher.signal.addEventListener('abort', leave);
    try {
      if (this.isOpen) watcher.begin();
      await follower.catchUp(missed, this.terms.show);
      return { ...(await ended), hasBegun: this.isOpen, hasSent: follower.hasSent };
    } finally {
      watcher.signal.removeEventListener('abort', leave);
      leave();
    }
  }

  private async dispatchAll(open: OpenChanges): Promise<void> {
    const changes = await open(this.stopped.signal);
    this.isOpen = true;
    for (const { watcher } of this.followers.keys()) watcher.begin();
    for await (const change of changes) {
      await this.dispatch(change);
      if (this.terms.mode !== undefined) await this.untilOneHasRoom();
      if (this.stopped.signal.aborted) return;
    }
  }

  private async dispatch(change: Change | Bookmark): Promise<void> {
    const { history, show } = this.terms;
    this.heardAt = clock.now();
    if (change.version > this.version) this.version = change.version;
    if (change.type === 'BOOKMARK') this.hasEndedInitialEvents ||= change.metadata.annotations !== undefined;
    else history.add(change);
    // Whoever joins from here on gets this change from the history.
    const owed = [...this.followers.keys()].filter((follower) => follower.isOwed(change));
    let pod: ShownPod | undefined;
    try {
      if (change.type !== 'BOOKMARK' && owed.length > 0) [pod] = await show([change]);
    } catch (error) {
      // The others may be other tenants, who have no part in this Pod.
      for (const follower of owed) this.followers.get(follower)?.({ error });
      return;
    }
    const lacksBefore = (change.type === 'MODIFIED' || change.type === 'DELETED') && !change.before;
    for (const follower of owed) {
      if (follower.needsState && lacksBefore)
        this.followers.get(follower)?.({ resumeFrom: change.version - 1n });
      else await follower.deliver(change, pod);
    }
  }

  private async untilOneHasRoom(): Promise<void> {
    for (;;) {
      const watchers = [...this.followers.keys()].map(({ watcher }) => watcher);
      this.isPaused = watchers.length > 0 && watchers.every(({ isBackedUp }) => isBackedUp);
      if (!this.isPaused) return;
      await Promise.race(watchers.map((watcher) => watcher.drained()));
    }
  }
}
