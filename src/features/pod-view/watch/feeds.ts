import { startsWithAll, type WatchQuery } from '../../../contract/collection.js';
import { labelSelectorOf } from '../../../contract/labels.js';
import { type ObjectRef, objectRefOf } from '../../../contract/object-ref.js';
import { Refusal } from '../../../contract/refusal.js';
import { MAX_WATCH_SECONDS } from '../../../protocol/pod-view.js';
import { clock } from '../../../support/clock.js';
import type { ShowPods } from '../show-pods.js';
import { type Ending, Feed, modeOf, type OpenChanges } from './feed.js';
import { startOf, type Wanted, type Watcher } from './follower.js';
import { History, type Room } from './history.js';

/** Of one user on one collection. Each reads every change for itself. */
const MAX_FEEDS = 64;
const MAX_JOINS = 2;
const HISTORY_BYTES = 12 * 1024 * 1024;

/** A watcher's request, with the means to open a feed for it. */
export interface WantedWatch extends Wanted {
  /** What the caller counts under in limits. */
  readonly user: string;
  readonly show: ShowPods;
  /** With the caller's own credential. If the history keeps the state, this seeds it. */
  open(query: WatchQuery, history: History, signal: AbortSignal): ReturnType<OpenChanges>;
}

/**
 * Gives each watcher a feed that holds what it asks for: an informer's if there is one, or else one that a watcher
 * has opened. The gateway's own credential need not have the right to watch, and on kcp it never has.
 */
export class Feeds {
  /** By the key of their collection. */
  private readonly running = new Map<string, Set<Feed>>();
  /** By user and collection: how many watchers they have on each feed. */
  private readonly held = new Map<string, Map<Feed, number>>();
  private readonly room: Room = { freeBytes: HISTORY_BYTES };

  /** Files are in memory already, and give several events one version. */
  constructor(private readonly isSharing: boolean) {}

  /** Offers the feed to watchers of the ref's objects, for as long as it runs. */
  async offer({ key }: ObjectRef, feed: Feed, open: OpenChanges): Promise<void> {
    const feeds = this.running.get(key) ?? new Set();
    if (this.isSharing) this.running.set(key, feeds.add(feed));
    await feed.run(open);
    if (feeds.delete(feed) && feeds.size === 0) this.running.delete(key);
  }

  /** Settles when the watcher leaves or the watch ends. */
  async serve(first: WantedWatch, watcher: Watcher): Promise<void> {
    let wanted = first;
    let mayWiden = true;
    for (let joins = 0; !watcher.signal.aborted; joins++) {
      const joined = joins < MAX_JOINS ? this.join(wanted, watcher) : undefined;
      const isWide = !joined && mayWiden && this.shouldWiden(wanted);
      const { error, resumeFrom, hasBegun, hasSent } = await (joined ?? this.lead(wanted, watcher, isWide));
      const start = startOf(wanted.query);
      if (resumeFrom !== undefined) {
        const resourceVersion = `${resumeFrom > (start ?? 0n) ? resumeFrom : start}`;
        wanted = { ...wanted, query: { ...wanted.query, resourceVersion, sendInitialEvents: undefined } };
        joins = -1;
      } else if (!error) return;
      else {
        // These may be about the feed's first watcher alone: its token, its share of lookups, or its older version.
        const isExpired = error instanceof Refusal && error.code === 410 && start !== undefined && !hasSent;
        if (!(joined || isWide) || (hasBegun && !isExpired)) throw error;
        mayWiden = false;
      }
    }
  }

  private join(wanted: WantedWatch, watcher: Watcher): Promise<Ending> | undefined {
    for (const feed of this.covering(wanted.ref)) {
      const joined = this.mayHold(feed, wanted) && feed.join(watcher, wanted);
      if (joined) return this.hold(feed, wanted, joined);
    }
    return undefined;
  }

  private lead(wanted: WantedWatch, watcher: Watcher, isWide: boolean): Promise<Ending> {
    const { ref, query, show } = wanted;
    const labelSelector = isWide ? labelSelectorOf(ref.kind.selector) : query.labelSelector;
    const keepsState = this.isSharing && (isWide || startsWithAll(query));
    const history = new History(this.room, keepsState, startOf(query));
    const joinableUntil = clock.now() + MAX_WATCH_SECONDS * 1000;
    const feed = new Feed({ labelSelector, mode: modeOf(query), joinableUntil, history, show });
    if (!this.mayHold(feed, wanted)) {
      const limit = `the limit of ${MAX_FEEDS} different watches of these objects for one caller is reached`;
      throw new Refusal(429, 'limit', `${limit}; use one wider selector, or select by name`);
    }
    const ending = this.hold(feed, wanted, feed.lead(watcher, wanted));
    const fieldSelector = ref.name && `metadata.name=${ref.name}`;
    void this.offer(ref, feed, (signal) =>
      wanted.open({ ...query, labelSelector, fieldSelector }, history, signal),
    );
    return ending;
  }

  /** Once selectors differ, one feed of all the objects serves them all, if their state fits. */
  private shouldWiden({ ref, query }: WantedWatch): boolean {
    const others = [...(this.running.get(ref.key) ?? [])].map(({ terms }) => terms);
    const hasOwnSelector = query.labelSelector !== labelSelectorOf(ref.kind.selector);
    if (ref.kind.members || !hasOwnSelector || modeOf(query) === 'now') return false;
    const differs = others.some(({ labelSelector }) => labelSelector !== query.labelSelector);
    return differs && !others.some(({ history }) => history.isTooLarge);
  }

  /** Informers' feeds first. What a member hears depends on the namespace, so those have only their own. */
  private covering({ kind, workspace, namespace, key }: ObjectRef): Feed[] {
    const wider = [objectRefOf(kind, workspace, undefined, ''), objectRefOf(kind, workspace, namespace, '')];
    const keys = new Set(kind.members ? [key] : [...wider.map((ref) => ref.key), key]);
    const feeds = [...keys].flatMap((each) => [...(this.running.get(each) ?? [])].reverse());
    return feeds.sort((a, b) => Number(a.terms.mode !== undefined) - Number(b.terms.mode !== undefined));
  }

  private mayHold(feed: Feed, { ref, user }: WantedWatch): boolean {
    const held = this.held.get(`${ref.key} ${user}`);
    return !this.isSharing || !held || held.has(feed) || held.size < MAX_FEEDS;
  }

  private async hold(feed: Feed, { ref, user }: WantedWatch, following: Promise<Ending>): Promise<Ending> {
    const key = `${ref.key} ${user}`;
    const held = this.held.get(key) ?? new Map<Feed, number>();
    this.held.set(key, held.set(feed, (held.get(feed) ?? 0) + 1));
    try {
      return await following;
    } finally {
      const left = (held.get(feed) ?? 0) - 1;
      if (left > 0) held.set(feed, left);
      else held.delete(feed);
      if (held.size === 0) this.held.delete(key);
      if (feed.isEmpty && feed.terms.mode !== undefined) feed.stop();
    }
  }
}
