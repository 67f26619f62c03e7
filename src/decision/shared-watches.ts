import { startsWithAll, type WatchQuery } from '../contract/collection.js';
import { Refusal } from '../contract/refusal.js';
import { Semaphore } from '../support/semaphore.js';
import { inWritingTurn, type OpenWatch, SharedWatch, type Watcher } from './shared-watch.js';
import { Backlog, startOf } from './watch-backlog.js';

const MAX_LARGE_READS = 2;
const MAX_JOINS = 2;

export interface WantedWatch {
  /** The same for watchers who need the same right, and are shown the same Pods. */
  readonly key: string;
  readonly query: WatchQuery;
  readonly open: OpenWatch;
  /** What a Template declares now. */
  declaredBy(template: string | undefined): Promise<string>;
}

/** Gives each watcher of the Pod view a watch of the source, which it shares with all who ask for the same. */
export class SharedWatches {
  /** Watchers with different selectors each read an object for themselves. */
  readonly largeReads = new Semaphore(MAX_LARGE_READS);
  private readonly joinable = new Map<string, SharedWatch>();
  private readonly backlogs = { bytes: 0 };

  /** Files are in memory already, and give several events one version. */
  constructor(private readonly isEnabled: boolean) {}

  /** Settles when the watcher leaves or the watch ends. */
  async serve(wanted: WantedWatch, watcher: Watcher): Promise<void> {
    const { query } = wanted;
    const key = `${wanted.key} ${modeOf(query)}`;
    let tried: SharedWatch | undefined;
    // Of many who are turned away together, the first opens a watch, and the others join that.
    for (let joins = 0; joins < MAX_JOINS; joins++) {
      const shared = this.joinable.get(key);
      if (!shared || shared === tried) break;
      if (await this.join(shared, wanted, watcher)) return;
      tried = shared;
    }
    if (watcher.signal.aborted) return;
    const own: SharedWatch = new SharedWatch(new Backlog(query, this.backlogs), () => {
      if (this.joinable.get(key) === own) this.joinable.delete(key);
    });
    this.joinable.get(key)?.backlog.drop();
    if (this.isEnabled) this.joinable.set(key, own);
    else own.backlog.drop();
    return own.start(wanted.open, watcher);
  }

  /** False if the watcher still needs a watch. */
  private async join(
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
}

function modeOf(query: WatchQuery): string {
  if (startsWithAll(query)) return `all ${query.sendInitialEvents} ${query.resourceVersion}`;
  return startOf(query) === undefined ? 'now' : 'resumed';
}
