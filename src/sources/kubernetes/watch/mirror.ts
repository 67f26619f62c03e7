import { jsonOf, type Manifest, textAt } from '../../../contract/dot-path.js';
import { labelSelectorOf, missingLabel } from '../../../contract/labels.js';
import type { Kind } from '../../../contract/object-ref.js';
import { clock } from '../../../support/clock.js';
import { InvalidationToken } from '../../../support/invalidation.js';
import type { Validity } from '../../watching.js';
import { OVERHEAD_BYTES, type Watched, type Watches, type WatchOf } from './watches.js';

/** Only so that the caches let go of what is no longer used. A change invalidates an answer at once. */
const TTL_MS = 10 * 60_000;
/** A larger object, or a Service with more EndpointSlices, is read each time. */
const MAX_OBJECT_BYTES = 64 * 1024;
const MAX_OBJECTS_PER_NAME = 32;

export interface MirrorOptions extends Watched {
  readonly labelSelector?: string;
  /** The labels of the objects that are served. The informer may be giving others to another reader. */
  readonly selector?: Kind['selector'];
  trim(object: Manifest): Manifest;
  /** Hears of each object that is new or has changed. */
  onObject?(object: Manifest): void;
  /** The name by which the object is looked up. Default: its own. */
  nameOf?(object: Manifest): string | undefined;
}

interface Copy {
  readonly key: string;
  /** Text takes less room than what it parses to. Undefined for an object that is not kept. */
  readonly json: string | undefined;
}

/** The objects under one name. It is invalidated once any of them has changed. */
class Entry extends InvalidationToken {
  staleAt = -Infinity;
  /** When the last read that confirmed it began. */
  readAt = 0;

  constructor(readonly copies: Set<Copy>) {
    super();
  }
}

/** Trimmed copies of all the objects of one resource. */
export class Mirror {
  private readonly entries = new Map<string, Entry>();
  private readonly watchOf: WatchOf<Copy>;

  constructor(
    private readonly watches: Watches,
    private readonly options: MirrorOptions,
    /** Gets the validity of each answer that is from memory. */
    private readonly validities: WeakMap<object, Validity>,
  ) {
    this.watchOf = watches.follow<Copy>(options, () => ({
      labelSelector: options.labelSelector ?? labelSelectorOf(options.selector),
      convert: (object, before) => this.copyOf(object, before),
      onChange: (now, before) => {
        if (before) this.update(before, false);
        if (now) this.update(now, true);
      },
    }));
  }

  covers(namespace: string | undefined): boolean {
    return this.watchOf.peek(namespace)?.isLive === true;
  }

  holds(namespace: string | undefined, name: string): boolean {
    return this.entries.has(this.keyOf(namespace, name));
  }

  /** Only an object that is served starts a watch, so no caller can start one just by naming a namespace. */
  noteRead(namespace: string | undefined, objects: readonly Manifest[]): void {
    if (objects.some((object) => !missingLabel(object, this.options.selector))) this.watchOf(namespace);
  }

  markStale(namespace: string | undefined, name: string): void {
    const entry = this.entries.get(this.keyOf(namespace, name));
    if (entry) entry.staleAt = clock.now();
  }

  /** From memory if it can. An object may be too new for the watch, so a miss is checked by `read`. */
  async all(
    namespace: string | undefined,
    name: string,
    read: () => Promise<readonly Manifest[]>,
  ): Promise<readonly Manifest[]> {
    const watch = this.watchOf.peek(namespace);
    const live = watch?.token;
    const entry = this.entries.get(this.keyOf(namespace, name));
    const texts = entry && textsOf(entry);
    if (!live || !texts) {
      const objects = await read();
      this.noteRead(namespace, objects);
      return objects;
    }
    this.watchOf(namespace);
    if (entry.staleAt > entry.readAt) {
      const readAt = clock.now();
      const objects = await read();
      const latest = objects.map((object) => this.textOf(object));
      if (latest.sort().join() !== texts.join()) return objects;
      entry.readAt = readAt;
    }
    const validity = {
      ttlMs: TTL_MS,
      tokens: [entry, live],
      knownAt: Math.max(watch.confirmedAt, entry.readAt),
      markStale: () => this.markStale(namespace, name),
    };
    const objects = texts.map((text): Manifest => JSON.parse(text));
    this.validities.set(objects, validity);
    return objects;
  }

  async one(
    namespace: string | undefined,
    name: string,
    read: () => Promise<Manifest | undefined>,
  ): Promise<Manifest | undefined> {
    const objects = await this.all(namespace, name, async () => [(await read()) ?? []].flat());
    const [object] = objects;
    const validity = this.validities.get(objects);
    if (object && validity) this.validities.set(object, validity);
    return object;
  }

  private copyOf(object: Manifest, before: Copy | undefined): Copy | undefined {
    if (missingLabel(object, this.options.selector)) return undefined;
    const name = this.options.nameOf?.(object) ?? textAt(object, 'metadata.name');
    const key = this.keyOf(textAt(object, 'metadata.namespace'), name ?? '');
    const copy = { key, json: this.textOf(object) };
    if (before?.key === key && before.json === copy.json) return before;
    this.options.onObject?.(object);
    const freed = before ? bytesOf(before) : 0;
    if (bytesOf(copy) <= MAX_OBJECT_BYTES && this.watches.hasRoomFor(bytesOf(copy) - freed)) return copy;
    if (!this.options.nameOf) return undefined;
    // Or the others under its name would pass for all there are.
    this.watches.requireRoomFor(OVERHEAD_BYTES - freed);
    return { key, json: undefined };
  }

  private update(copy: Copy, isAdded: boolean): void {
    const old = this.entries.get(copy.key);
    if (old) old.isCurrent = false;
    // Handed on and not copied: a tenant can put any number of EndpointSlices under one name.
    const copies = old?.copies ?? new Set();
    if (isAdded) copies.add(copy);
    else copies.delete(copy);
    if (copies.size > 0) this.entries.set(copy.key, new Entry(copies));
    else this.entries.delete(copy.key);
    this.watches.bytes += isAdded ? bytesOf(copy) : -bytesOf(copy);
  }

  private textOf(object: Manifest): string | undefined {
    return jsonOf(this.options.trim(object));
  }

  private keyOf(namespace: string | undefined, name: string): string {
    return this.options.namespaced ? `${namespace}/${name}` : name;
  }
}

/** Undefined unless all of them are kept. */
function textsOf({ copies }: Entry): string[] | undefined {
  if (copies.size > MAX_OBJECTS_PER_NAME) return undefined;
  const texts = [...copies].flatMap(({ json }) => json ?? []);
  return texts.length === copies.size ? texts.sort() : undefined;
}

function bytesOf({ json = '' }: Copy): number {
  return OVERHEAD_BYTES + Buffer.byteLength(json);
}
