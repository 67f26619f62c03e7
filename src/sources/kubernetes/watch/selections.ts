import { jsonOf, type Manifest, textAt } from '../../../contract/dot-path.js';
import { carries, type Labels, labelSelectorOf, missingLabel } from '../../../contract/labels.js';
import { InvalidationToken } from '../../../support/invalidation.js';
import { bytesOfItem, type Selectable, type Selection } from '../../object-store.js';
import type { Validity } from '../../watching.js';
import { OVERHEAD_BYTES, type Watches, type WatchOf } from './watches.js';

/** Only so that the caches let go of what is no longer used. A change invalidates an answer at once. */
const TTL_MS = 10 * 60_000;
const EVERY_NAMESPACE = '';
const MAX_ITEM_BYTES = 256 * 1024;
/** In one namespace. Each change is compared with all of them. */
const MAX_SELECTORS = 2000;

interface Copy<Item> {
  readonly namespace: string;
  /** Absent for one that is not kept. Any selector may pick that one, so its namespace is read. */
  readonly kept: Item | undefined;
  readonly bytes: number;
}

/** It is invalidated once an object that it picks, or did pick, has changed. */
class Selector extends InvalidationToken {
  isStale = false;

  constructor(readonly labels: Labels) {
    super();
  }
}

interface Namespace<Item> {
  readonly copies: Set<Copy<Item>>;
  readonly selectors: Map<string, Selector>;
}

/** The objects of one resource, to be picked by their labels. A `Mirror` finds its own by name. */
export class Selections<Item> {
  private readonly namespaces = new Map<string, Namespace<Item>>();
  /** Stands for every namespace that has none of them, so that naming one keeps nothing. */
  private readonly empty: Namespace<Item> = { copies: new Set(), selectors: new Map() };
  private readonly watchOf: WatchOf<Copy<Item>>;

  constructor(
    private readonly watches: Watches,
    private readonly from: Selectable<Item>,
    boundMs: number,
    /** Gets the validity of each answer that is from memory. */
    private readonly validities: WeakMap<object, Validity>,
  ) {
    const { resource, namespaced } = from;
    this.watchOf = watches.follow<Copy<Item>>({ resource, namespaced, boundMs, isOnDemand: true }, () => ({
      labelSelector: labelSelectorOf(from.labels),
      convert: (object, before) => this.copyOf(object, before),
      onChange: (now, before) => {
        // In this order, so that a namespace with one object does not seem to be empty.
        if (now) this.update(now, true);
        if (before) this.update(before, false);
      },
    }));
  }

  async select(
    namespace: string | undefined,
    labels: Labels,
    read: () => Promise<Selection<Item>>,
  ): Promise<Selection<Item>> {
    const selection = this.fromMemory(namespace, labels) ?? (await read());
    // Asking about a namespace that has nothing in it starts no watch.
    if (selection.items.length > 0) this.watchOf(namespace);
    return selection;
  }

  private fromMemory(name: string | undefined, labels: Labels): Selection<Item> | undefined {
    const watch = this.watchOf.peek(name);
    if (!watch?.token) return undefined;
    const namespace = this.namespaces.get(name ?? EVERY_NAMESPACE) ?? this.empty;
    const { copies, selectors } = namespace;
    const key = namespace === this.empty ? '' : labelSelectorOf(labels);
    const selector = selectors.get(key) ?? new Selector(labels);
    if (selector.isStale || (!selectors.has(key) && selectors.size >= MAX_SELECTORS)) {
      selector.isStale = false;
      return undefined;
    }
    const selection = { items: [] as Item[], bytes: 0 };
    for (const { kept, bytes } of copies) {
      if (!kept) return undefined;
      if (!carries(this.labelsOf(kept), labels)) continue;
      selection.items.push(kept);
      selection.bytes += bytes;
    }
    selectors.set(key, selector);
    this.validities.set(selection, {
      ttlMs: TTL_MS,
      tokens: [selector, watch.token],
      knownAt: watch.confirmedAt,
      markStale() {
        selector.isStale = true;
      },
    });
    return selection;
  }

  private copyOf(object: Manifest, before: Copy<Item> | undefined): Copy<Item> | undefined {
    if (missingLabel(object, this.from.labels)) return undefined;
    const namespace = textAt(object, 'metadata.namespace') ?? EVERY_NAMESPACE;
    const kept = this.from.convert(object);
    if (before?.kept && jsonOf(before.kept) === (jsonOf(kept) ?? '')) return before;
    const bytes = bytesOfItem(kept);
    const freed = before?.bytes ?? 0;
    if (bytes <= MAX_ITEM_BYTES && this.watches.hasRoomFor(bytes - freed)) return { namespace, kept, bytes };
    this.watches.requireRoomFor(OVERHEAD_BYTES - freed);
    return { namespace, kept: undefined, bytes: OVERHEAD_BYTES };
  }

  private update(copy: Copy<Item>, isAdded: boolean): void {
    const { kept } = copy;
    for (const name of new Set([copy.namespace, EVERY_NAMESPACE])) {
      const namespace: Namespace<Item> = this.namespaces.get(name) ?? {
        copies: new Set(),
        selectors: new Map(),
      };
      const { copies, selectors } = namespace;
      if (isAdded) copies.add(copy);
      else copies.delete(copy);
      invalidate(selectors, (labels) => copies.size === 0 || !kept || carries(this.labelsOf(kept), labels));
      if (!this.namespaces.has(name)) invalidate(this.empty.selectors, () => true);
      if (copies.size > 0) this.namespaces.set(name, namespace);
      else this.namespaces.delete(name);
    }
    this.watches.bytes += isAdded ? copy.bytes : -copy.bytes;
  }

  private labelsOf(item: Item): Labels {
    return this.from.labelsOf?.(item) ?? {};
  }
}

function invalidate(selectors: Map<string, Selector>, isAffected: (labels: Labels) => boolean): void {
  for (const [key, selector] of selectors) {
    if (!isAffected(selector.labels)) continue;
    selector.isCurrent = false;
    selectors.delete(key);
  }
}
