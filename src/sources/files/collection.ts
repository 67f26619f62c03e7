import { EventEmitter, once } from 'node:events';
import { isDeepStrictEqual } from 'node:util';
import {
  type Collection,
  expired,
  INITIAL_EVENTS_END,
  type Page,
  type PageQuery,
  type Selectors,
  startsWithAll,
  type WatchEvent,
  type WatchQuery,
} from '../../contract/collection.js';
import type { Manifest } from '../../contract/dot-path.js';
import { labelsOf } from '../../contract/labels.js';
import type { ObjectRef } from '../../contract/object-ref.js';
import { Refusal } from '../../contract/refusal.js';
import { parseFieldSelector, parseLabelSelector } from '../../contract/selectors.js';
import { clock } from '../../support/clock.js';
import type { Manifests } from './manifests.js';

const KEPT_VERSIONS = 8;

interface Snapshot {
  readonly version: string;
  readonly manifests: Manifests;
}

/** The directory's last few states, so that a list's next page and a watch can go on from one. */
export class History {
  private readonly snapshots: Snapshot[] = [];
  private readonly changes = new EventEmitter().setMaxListeners(0);
  /** From the clock, so that a version from before a restart is not taken for a present one. */
  private lastVersion = clock.wallTime();

  constructor(manifests: Manifests) {
    this.add(manifests);
  }

  get newest(): Snapshot {
    return this.snapshots[0] as Snapshot;
  }

  add(manifests: Manifests): void {
    this.snapshots.unshift({ version: String(++this.lastVersion), manifests });
    this.snapshots.splice(KEPT_VERSIONS);
    this.changes.emit('change');
  }

  at(version: string): Snapshot {
    const found = this.snapshots.find((snapshot) => snapshot.version === version);
    if (!found) throw expired();
    return found;
  }

  /** The newest, once that is another one. */
  async after({ version }: Snapshot, signal: AbortSignal): Promise<Snapshot> {
    if (this.newest.version === version) await once(this.changes, 'change', { signal });
    return this.newest;
  }
}

/** The object with the snapshot's version, in place of any that its file gives. */
export function at({ version }: Snapshot, object: Manifest): Manifest {
  return { ...object, metadata: { ...(object.metadata as Manifest), resourceVersion: version } };
}

/** By `namespace/name`. */
type Objects = ReadonlyMap<string, Manifest>;

/** Lists and watches the manifests of one kind. A version is one state of the whole directory. */
export class FilesCollection implements Collection {
  constructor(
    private readonly history: History,
    private readonly ref: ObjectRef,
  ) {}

  async page(query: PageQuery): Promise<Page> {
    const [, version = query.resourceVersion, offset = '0'] =
      /^(\d+)-(\d+)$/.exec(query.continue ?? '') ?? [];
    if (query.continue && offset === '0') throw new Refusal(400, 'parse', 'the continue token is not valid');
    const snapshot = version ? this.history.at(version) : this.history.newest;
    const end = Number(offset) + query.limit;
    const selected = this.select(snapshot, query);
    return {
      items: [...selected.values()].slice(Number(offset), end).map((object) => at(snapshot, object)),
      resourceVersion: snapshot.version,
      continue: end < selected.size ? `${snapshot.version}-${end}` : undefined,
    };
  }

  async watch(query: WatchQuery, signal: AbortSignal): Promise<AsyncIterable<WatchEvent>> {
    return this.events(query, signal);
  }

  private async *events(query: WatchQuery, signal: AbortSignal): AsyncGenerator<WatchEvent> {
    const { history } = this;
    const isFromNow = startsWithAll(query) || !Number(query.resourceVersion);
    let seen = isFromNow ? history.newest : history.at(query.resourceVersion ?? '');
    if (startsWithAll(query))
      for (const object of this.select(seen, query).values())
        yield { type: 'ADDED', object: at(seen, object) };
    if (query.sendInitialEvents)
      yield {
        type: 'BOOKMARK',
        object: at(seen, { metadata: { annotations: { [INITIAL_EVENTS_END]: 'true' } } }),
      };

    for (;;) {
      const next = await history.after(seen, signal);
      const changes = changesBetween(this.select(seen, query), this.select(next, query));
      // Only the last has the new version, so a watch that is resumed from an earlier one misses nothing.
      for (const [index, { type, object }] of changes.entries())
        yield { type, object: at(index === changes.length - 1 ? next : seen, object) };
      if (changes.length === 0 && query.allowWatchBookmarks) yield { type: 'BOOKMARK', object: at(next, {}) };
      seen = next;
    }
  }

  private select({ manifests }: Snapshot, { labelSelector = '', fieldSelector = '' }: Selectors): Objects {
    const hasLabels = parseLabelSelector(labelSelector);
    const names = parseFieldSelector(fieldSelector);
    const within = this.ref.kind.namespaced ? this.ref.namespace : undefined;
    const selected = manifests
      .objectsOf(this.ref.kind)
      .filter(({ namespace }) => within === undefined || namespace === within)
      .filter(({ name, object }) => names.matches(name) && hasLabels(labelsOf(object)))
      .map(({ namespace = '', name, object }) => [`${namespace}/${name}`, object] as const);
    return new Map(selected.sort(([a], [b]) => (a < b ? -1 : 1)));
  }
}

function changesBetween(before: Objects, after: Objects): WatchEvent[] {
  const changes: WatchEvent[] = [];
  for (const [key, object] of before) if (!after.has(key)) changes.push({ type: 'DELETED', object });
  for (const [key, object] of after)
    if (!isDeepStrictEqual(before.get(key), object))
      changes.push({ type: before.has(key) ? 'MODIFIED' : 'ADDED', object });
  return changes;
}
