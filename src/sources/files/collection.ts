import { isDeepStrictEqual } from 'node:util';
import {
  type Collection,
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
import type { History, Snapshot } from './history.js';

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
    const all = snapshot.manifests.objectsOf(this.ref.kind);
    const end = Number(offset) + query.limit;
    const selected = this.select(all.sort(byKey), query);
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
    const objectsIn = ({ manifests }: Snapshot): Objects =>
      this.select(manifests.objectsOf(this.ref.kind).sort(byKey), query);
    const isFromNow = startsWithAll(query) || !Number(query.resourceVersion);
    let seen = isFromNow ? history.newest : history.at(query.resourceVersion ?? '');
    if (startsWithAll(query))
      for (const object of objectsIn(seen).values()) yield { type: 'ADDED', object: at(seen, object) };
    if (query.sendInitialEvents)
      yield {
        type: 'BOOKMARK',
        object: at(seen, { metadata: { annotations: { [INITIAL_EVENTS_END]: 'true' } } }),
      };

    for (;;) {
      const next = await history.after(seen, signal);
      const changes = changesBetween(objectsIn(seen), objectsIn(next));
      // Only the last has the new version, so a watch that is resumed from an earlier one misses nothing.
      for (const [index, { type, object }] of changes.entries())
        yield { type, object: at(index === changes.length - 1 ? next : seen, object) };
      if (changes.length === 0 && query.allowWatchBookmarks) yield { type: 'BOOKMARK', object: at(next, {}) };
      seen = next;
    }
  }

  private select(all: readonly Found[], { labelSelector = '', fieldSelector = '' }: Selectors): Objects {
    const hasLabels = parseLabelSelector(labelSelector);
    const names = parseFieldSelector(fieldSelector);
    const within = this.ref.kind.namespaced ? this.ref.namespace : undefined;
    const selected = all.filter(
      ({ namespace, name, object }) =>
        (within === undefined || namespace === within) && names.matches(name) && hasLabels(labelsOf(object)),
    );
    return new Map(selected.map((found) => [keyOf(found), found.object]));
  }
}

interface Found {
  readonly namespace: string | undefined;
  readonly name: string;
  readonly object: Manifest;
}

const keyOf = ({ namespace = '', name }: Found): string => `${namespace}/${name}`;
const byKey = (a: Found, b: Found): number => (keyOf(a) < keyOf(b) ? -1 : 1);

function changesBetween(before: Objects, after: Objects): WatchEvent[] {
  const changes: WatchEvent[] = [];
  for (const [key, object] of before) if (!after.has(key)) changes.push({ type: 'DELETED', object });
  for (const [key, object] of after)
    if (!isDeepStrictEqual(before.get(key), object))
      changes.push({ type: before.has(key) ? 'MODIFIED' : 'ADDED', object });
  return changes;
}

/** The object with the snapshot's version, in place of any that its file gives. */
export function at({ version }: Snapshot, object: Manifest): Manifest {
  return { ...object, metadata: { ...(object.metadata as Manifest), resourceVersion: version } };
}
