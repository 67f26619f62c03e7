import { INITIAL_EVENTS_END, startsWithAll, type WatchQuery } from '../contract/collection.js';
import type { PodEvent } from '../protocol/pods.js';

/** Each watcher who joins is sent all of it at once. */
const MAX_BYTES = 2 * 1024 * 1024;
const MAX_TOTAL_BYTES = 32 * 1024 * 1024;
/** Each watcher who joins looks them up. */
const MAX_TEMPLATES = 64;
const EVENT_BYTES = 400;

export interface VersionedEvent {
  readonly event: PodEvent;
  /** Of the object's change. Several members' events can have the same. */
  readonly version: bigint;
  /** What the Pod's Template declared when the event was made. */
  readonly declared?: string;
}

type Kept = VersionedEvent & { readonly bytes: number };

/** The version after which a watch begins, unless it begins with all objects or from now. */
export function startOf(query: WatchQuery): bigint | undefined {
  return (!startsWithAll(query) && BigInt(query.resourceVersion ?? 0)) || undefined;
}

/** What a watcher who joins a shared watch has missed: the latest events, or each Pod as it is now. */
export class Backlog {
  /** What each Template declared, for the Pods that are kept as they are now. */
  readonly templates = new Map<string | undefined, string | undefined>();
  private readonly kept = new Map<string | number, Kept>();
  private readonly isOfState: boolean;
  /** Every event after this version is kept. */
  private floor: bigint | undefined;
  private newest = 0n;
  private count = 0;
  private bytes = 0;
  private hasEndedInitialEvents = false;
  private isDropped = false;

  /** `total` is shared by all backlogs. */
  constructor(
    query: WatchQuery,
    private readonly total: { bytes: number },
  ) {
    this.isOfState = startsWithAll(query);
    this.floor = startOf(query);
  }

  add(added: VersionedEvent): void {
    const { event, version, declared } = added;
    if (version > this.newest) this.newest = version;
    if (event.type === 'BOOKMARK') this.hasEndedInitialEvents ||= event.metadata.annotations !== undefined;
    if (this.isDropped || event.type === 'BOOKMARK') return;
    const { namespace, name, template } = event.pod;
    if (this.isOfState) {
      this.remove(`${namespace}/${name}`);
      if (event.type !== 'DELETED') this.keep(`${namespace}/${name}`, added);
      const hasChanged = this.templates.has(template) && this.templates.get(template) !== declared;
      this.templates.set(template, declared);
      if (hasChanged || this.isFull || this.templates.size > MAX_TEMPLATES) this.drop();
    } else if (this.floor !== undefined) {
      this.keep(this.count++, added);
      for (const [key, oldest] of this.kept) {
        if (!this.isFull) break;
        this.remove(key);
        this.floor = oldest.version;
      }
    }
  }

  /** Undefined if it cannot tell all that a watcher who starts after that version is owed. */
  missed(start: bigint | undefined): PodEvent[] | undefined {
    if (this.isDropped || (start ?? 0n) < (this.floor ?? 0n)) return undefined;
    const events = [...this.kept.values()].flatMap(({ event, version }) =>
      version > (start ?? -1n) ? event : [],
    );
    if (!this.isOfState) return events;
    const pods = events.flatMap((event) => ('pod' in event ? event.pod : []));
    // That state ends by the clock, with no event.
    if (pods.some(({ idle }) => idle?.state === 'waking')) return undefined;
    const added = pods.map((pod): PodEvent => ({ type: 'ADDED', pod }));
    if (!this.hasEndedInitialEvents) return added;
    const metadata = { resourceVersion: `${this.newest}`, annotations: { [INITIAL_EVENTS_END]: 'true' } };
    return [...added, { type: 'BOOKMARK', metadata }];
  }

  /** For good. */
  drop(): void {
    this.isDropped = true;
    this.templates.clear();
    for (const key of this.kept.keys()) this.remove(key);
  }

  private get isFull(): boolean {
    return this.bytes > MAX_BYTES || this.total.bytes > MAX_TOTAL_BYTES;
  }

  private keep(key: string | number, added: VersionedEvent): void {
    const bytes = EVENT_BYTES + JSON.stringify(added.event).length + (added.declared?.length ?? 0);
    this.kept.set(key, { bytes, ...added });
    this.charge(bytes);
  }

  private remove(key: string | number): void {
    this.charge(-(this.kept.get(key)?.bytes ?? 0));
    this.kept.delete(key);
  }

  private charge(bytes: number): void {
    this.bytes += bytes;
    this.total.bytes += bytes;
  }
}
