import { INITIAL_EVENTS_END, startsWithAll, type WatchQuery } from '../../../contract/collection.js';
import { Refusal } from '../../../contract/refusal.js';
import type { Call } from '../../../core/call/call.js';
import { StreamedResponse } from '../../../core/call/streamed-response.js';
import type { Core } from '../../../core/core.js';
import { type CacheEntry, isValid, SHORT_TTL_MS } from '../../../core/decision/cache.js';
import { errorEvent, MAX_WATCH_SECONDS } from '../../../protocol/pod-view.js';
import { clock } from '../../../support/clock.js';
import { type Filter, type Listing, loadRows } from './listing.js';
import { bytesOf, type Row, type RowFormat } from './row.js';
import { SeenRows } from './seen-rows.js';

/** How often a watch looks for a change. One of many rows waits a millisecond for each. */
const MIN_POLL_MS = 200;
/** Of one user. Each is loaded for itself. */
const MAX_LISTINGS = 64;
/** What a watcher needs to remember one row. */
const SEEN_BYTES = 128;

/** The rows of one listing, loaded again once anything that they rest on has changed or expired. */
class LiveRows {
  watchers = 0;
  private entry: CacheEntry<readonly Row[]> | undefined;
  private loading: Promise<readonly Row[]> | undefined;

  constructor(
    private readonly listing: Listing,
    private readonly core: Core,
  ) {}

  async current(): Promise<readonly Row[]> {
    if (this.entry && isValid(this.entry, clock.now())) return this.entry.value;
    this.loading ??= this.load().finally(() => {
      this.loading = undefined;
    });
    return this.loading;
  }

  private async load(): Promise<readonly Row[]> {
    const entry = await loadRows(this.listing, this.core);
    const { cacheSeconds } = this.core.config;
    const lifetimeMs = Math.min(entry.expiresAt - clock.now(), cacheSeconds * 1000);
    entry.expiresAt = clock.now() + Math.max(lifetimeMs, SHORT_TTL_MS);
    this.entry = entry;
    return entry.value;
  }
}

/** Watches of the view. Those of one caller share their rows, whatever their selectors. */
export class ViewWatches {
  /** By user, and then by listing. */
  private readonly byUser = new Map<string, Map<string, LiveRows>>();

  constructor(private readonly core: Core) {}

  async serve(
    call: Call,
    listing: Listing,
    filter: Filter,
    format: RowFormat,
    query: WatchQuery,
  ): Promise<void> {
    const { caller, view, shown, namespace, involvedUid } = listing;
    const resource = typeof shown === 'string' ? shown : shown.resource;
    const key = JSON.stringify([caller.key, view.workspace, view.name, resource, namespace, involvedUid]);
    const user = this.core.identities.limitKeyOf(caller) ?? caller.key;
    const shared = this.byUser.get(user) ?? new Map<string, LiveRows>();
    if (!shared.has(key) && shared.size >= MAX_LISTINGS) {
      const limit = `the limit of ${MAX_LISTINGS} different watches for one caller is reached`;
      throw new Refusal(429, 'limit', `${limit}; watch all namespaces, or all events, at once`);
    }
    const live = shared.get(key) ?? new LiveRows(listing, this.core);
    this.byUser.set(user, shared.set(key, live));
    live.watchers++;
    try {
      await follow(call, live, filter, format, query);
    } finally {
      if (--live.watchers === 0) shared.delete(key);
      if (shared.size === 0) this.byUser.delete(user);
    }
  }
}

async function follow(
  call: Call,
  live: LiveRows,
  filter: Filter,
  format: RowFormat,
  query: WatchQuery,
): Promise<void> {
  const answer = new StreamedResponse(call, errorEvent);
  const { signal } = answer;
  const send = (type: string, object: object): void => answer.write(`${JSON.stringify({ type, object })}\n`);
  const seconds = Math.min(query.timeoutSeconds || MAX_WATCH_SECONDS, MAX_WATCH_SECONDS);
  answer.after(seconds, () =>
    call.status ? answer.end() : call.fail(new Refusal(504, 'relay', 'the watch did not open in time')),
  );
  let seen: SeenRows | undefined;
  let heldBytes = 0;
  const hold = (bytes: number): void => {
    call.onBuffered(bytes - heldBytes);
    heldBytes = bytes;
  };
  try {
    for (let last: readonly Row[] | undefined; !signal.aborted; ) {
      const all = await live.current();
      if (all !== last) {
        const rows = all.filter(filter.matches);
        // Clients look for a 410 among the events.
        if (!seen) answer.begin();
        seen ??= startOf(query, rows);
        const [ownBytes, sharedBytes] = [rows.length * SEEN_BYTES, bytesOf(all)];
        for (const { type, row, resourceVersion } of seen.follow(rows)) {
          send(type, format.one(row, resourceVersion));
          if (!answer.isBackedUp) continue;
          // The others go on to newer rows, and leave these to this watcher alone.
          hold(ownBytes + sharedBytes);
          await answer.drained();
        }
        hold(ownBytes + Math.ceil(sharedBytes / live.watchers));
        const annotations = { [INITIAL_EVENTS_END]: 'true' };
        if (!last && query.sendInitialEvents)
          send('BOOKMARK', format.bookmark({ resourceVersion: seen.resourceVersion, annotations }));
        last = all;
      }
      await clock.sleep(Math.max(MIN_POLL_MS, all.length), { signal }).catch(() => {});
    }
  } finally {
    hold(0);
  }
}

function startOf(query: WatchQuery, rows: readonly Row[]): SeenRows {
  if (startsWithAll(query)) return new SeenRows();
  return Number(query.resourceVersion) ? SeenRows.at(query.resourceVersion ?? '', rows) : new SeenRows(rows);
}
