import type { Caller } from '../../../contract/caller.js';
import { Refusal } from '../../../contract/refusal.js';
import { parseFieldTerms, parseLabelSelector } from '../../../contract/selectors.js';
import type { Core } from '../../../core/core.js';
import type { CacheEntry } from '../../../core/decision/cache.js';
import type { Target, View } from './address.js';
import { EVENT_FIELDS, eventRows } from './event-rows.js';
import { objectRow } from './object-rows.js';
import { listedRows } from './pod-rows.js';
import type { Row } from './row.js';
import { Viewer } from './viewer.js';

const MAX_ROWS = 10_000;
const OWN_FIELDS = ['metadata.name', 'metadata.namespace'];

/** What a list or a watch is about. */
export interface Listing extends Target {
  readonly caller: Caller;
  readonly view: View;
  /** The one Pod or object whose events are wanted. */
  readonly involvedUid: string | undefined;
}

export interface Filter {
  readonly involvedUid: string | undefined;
  matches(row: Row): boolean;
}

/** Selectors see only what the view shows, so they tell nothing of the rest. */
export function filterOf({ shown }: Target, query: URLSearchParams): Filter {
  const hasLabels = parseLabelSelector(query.get('labelSelector') ?? '');
  const more = shown === 'events' ? EVENT_FIELDS : shown === 'pods' ? ['status.phase'] : [];
  const terms = parseFieldTerms(query.get('fieldSelector') ?? '', [...OWN_FIELDS, ...more]);
  const picksName = terms.some(({ field, isEqual }) => field === 'metadata.name' && isEqual);
  return {
    involvedUid: terms.find(({ field, isEqual }) => field === 'involvedObject.uid' && isEqual)?.value,
    matches: ({ object, fields, isAlias }) =>
      (picksName || !isAlias) &&
      terms.every(({ field, value, isEqual }) => (fields[field] === value) === isEqual) &&
      hasLabels(object.metadata.labels ?? {}),
  };
}

/** Every row that the caller may see, and for how long that holds. */
export function loadRows(listing: Listing, core: Core): Promise<CacheEntry<readonly Row[]>> {
  return Viewer.run(listing.caller, listing.view, core, async (viewer) => {
    // A Pod can belong to two objects.
    const rows = [...new Map((await rowsOf(listing, viewer)).map((row) => [row.key, row])).values()];
    if (rows.length > MAX_ROWS)
      throw new Refusal(400, 'limit', `the view lists at most ${MAX_ROWS} objects; name one namespace`);
    if (listing.shown !== 'events') rows.sort((a, b) => (a.key < b.key ? -1 : 1));
    return viewer.context.lookups.dependencies.conclude(rows);
  });
}

async function rowsOf({ shown, namespace, involvedUid }: Listing, viewer: Viewer): Promise<Row[]> {
  if (typeof shown !== 'string')
    return (await viewer.listed(namespace, [shown])).map((workload) => objectRow(viewer, workload));
  const workloads = await viewer.inspect(await viewer.listed(namespace));
  if (shown === 'events') return eventRows(viewer, workloads, involvedUid);
  return (await viewer.each(workloads, (workload) => listedRows(viewer, workload))).flat();
}
