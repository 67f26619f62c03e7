import { startsWithAll, type WatchQuery } from '../contract/collection.js';
import { Refusal } from '../contract/refusal.js';
import { Semaphore } from '../support/semaphore.js';
import { inWritingTurn, type OpenWatch, SharedWatch, type Watcher } from './shared-watch.js';
import { Backlog, startOf } from './watch-backlog.js';

/** Of one user on one collection. Each reads every change for itself. */
const MAX_DIFFERENT_WATCHES = 64;
const MAX_LARGE_READS = 2;
const MAX_JOINS = 2;

export interface WantedWatch {
  /** The same for watchers who need the same right. */
  readonly collection: string;
  readonly user: string;
  readonly query: WatchQuery;
  readonly open: OpenWatch;
  /** What a Template declares now. */
  declaredBy(template: string | undefined): Promise<string>;
}

/** Gives each watcher of the Pod view a watch of the source, which it shares with all who ask for the same. */
export class SharedWatches {
  readonly largeReads = new Semaphore(MAX_LARGE_READS);
  private readonly joinable = new Map<string, SharedWatch>();
  /** By user and collection: how many watchers they have on each watch. */
  private readonly held = new Map<string, Map<SharedWatch, number>>();
  private readonly backlogs = { bytes: 0 };

  /** Files are in memory already, and give several events one version. */
  constructor(private readonly isEnabled: boolean) {}

  /** Settles when the watcher leaves or the watch ends. */
  async serve(wanted: WantedWatch, watcher: Watcher): Promise<void> {
    const { collection, query, open } = wanted;
    const key = JSON.stringify([collection, query.labelSelector, query.fieldSelector, modeOf(query)]);
    let tried: SharedWatch | undefined;
    // Of many who are turned away together, the first opens a watch, and the others join that.
    for (let joins = 0; joins < MAX_JOINS; joins++) {
      const shared = this.joinable.get(key);
      if (!shared || shared === tried) break;
      if (await this.holding(shared, wanted, () => join(shared, wanted, watcher))) return;
      tried = shared;
    }
    if (watcher.signal.aborted) return;
    const own: SharedWatch = new SharedWatch(new Backlog(query, this.backlogs), () => {
      if (this.joinable.get(key) === own) this.joinable.delete(key);
    });
    if (!this.isEnabled) {
      own.backlog.drop();
      return own.start(open, watcher);
    }
    return this.holding(own, wanted, () => {
      this.joinable.get(key)?.backlog.drop();
      this.joinable.set(key, own);
      return own.start(open, watcher);
    });
  }

  private async holding<Result>(
    shared: SharedWatch,
    { user, collection }: WantedWatch,
    follow: () => Promise<Result>,
  ): Promise<Result> {
    const key = `${collection} ${user}`;
    const held = this.held.get(key) ?? new Map<SharedWatch, number>();
    if (!held.has(shared) && held.size >= MAX_DIFFERENT_WATCHES) {
      const limit = `the limit of ${MAX_DIFFERENT_WATCHES} different watches of these objects for one caller is reached`;
      throw new Refusal(429, 'limit', `${limit}; use one wider selector, or select by name`);
    }
    this.held.set(key, held.set(shared, (held.get(shared) ?? 0) + 1));
    try {
      return await follow();
    } finally {
      const left = (held.get(shared) ?? 0) - 1;
      if (left > 0) held.set(shared, left);
      else held.delete(shared);
      if (held.size === 0) this.held.delete(key);
    }
  }
}

/** False if the watcher still needs a watch. */
async function join(
  shared: SharedWatch,
  { query, declaredBy }: WantedWatch,
  watcher: Watcher,
): Promise<boolean> {
  for (const [template, declared] of shared.backlog.templates)
    if ((await declaredBy(template)) !== declared) return false;
  const { following } = await inWritingTurn(() => ({ following: shared.join(watcher, startOf(query)) }));
  try {
    await following;
    return following !== undefined;
  } catch (error) {
    // These may be about the first watcher alone: its token, its share of lookups, or its older version.
    const isExpired = error instanceof Refusal && error.code === 410 && startOf(query) !== undefined;
    if (!watcher.hasBegun || (isExpired && !watcher.hasSent)) return false;
    throw error;
  }
}

function modeOf(query: WatchQuery): string {
  if (startsWithAll(query))
    return `all ${query.sendInitialEvents} ${query.allowWatchBookmarks} ${query.resourceVersion}`;
  return startOf(query) === undefined ? 'now' : 'resumed';
}
