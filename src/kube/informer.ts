import { sha256 } from '../contract/caller.js';
import { type Collection, pagesOf, type WatchEvent } from '../contract/collection.js';
import { type Manifest, textAt } from '../contract/dot-path.js';
import { MissingRight, Refusal } from '../contract/refusal.js';
import { clock } from '../support/clock.js';

const PAGE_SIZE = 500;
const MAX_NAME_LENGTH = 253;
/** How long past its `timeoutSeconds` a watch may stay open before it counts as dropped. */
const GRACE_MS = 3000;
const MIN_ROUND_MS = 1000;
/** A watch that ends this soon after an event may have had more to send. */
const QUIET_MS = 100;
const MAX_BACKOFF_MS = { outage: 10_000, missingRight: 60_000 };
const NO_ROOM_BACKOFF_MS = 60_000;

export interface WatchNeeds {
  /** How long each watch lasts, at most. That it ends on time is the only sign that a quiet one is live. */
  readonly renewSeconds: number;
  /** It applies only if all readers give the same. */
  readonly labelSelector?: string | undefined;
  /** Without the right to watch, the informer lists again, `renewSeconds` apart. */
  readonly pollsWithoutWatch?: boolean;
  /** The longest wait after a denial. */
  readonly maxBackoffMs?: number;
}

/** One reader of an informer. */
export interface InformerHandler {
  /** Absent for a reader that only listens in, and keeps no informer running. Such a one is added before the first list. */
  readonly needs?: WatchNeeds;
  onListStart(): void;
  /** A list's objects come as `ADDED`. */
  onEvent(event: WatchEvent): void;
  onListEnd(version: string, startedAt: number): void;
  /** A watch has opened. */
  onWatch(): void;
  /** The reader has been given every change up to this time, by `clock.now()`. */
  onConfirm?(at: number): void;
  onFailure(error: unknown, isWatchDenied: boolean): void;
  onClose?(): void;
}

/** Thrown by a reader, which then drops all that it has. A new list is tried later. */
export class NoRoom extends Error {}

/** Follows one collection for all its readers, with one paged list and then watches. It ends with the last. */
export class Informer {
  /** That of the last list. */
  labelSelector: string | undefined;
  private readonly handlers = new Set<InformerHandler>();
  /** The readers with a list of their own under way, and the objects of which the watch has since told them. */
  private readonly listing = new Map<InformerHandler, Set<string>>();
  /** Those who asked for one during the informer's list, and get it after that. */
  private readonly late = new Set<InformerHandler>();
  private readonly stopped = new AbortController();
  private state: 'waiting' | 'listing' | 'watching' = 'waiting';
  private failures = 0;
  private watchSeconds = 0;
  /** Tells a reader why the informer is waiting. */
  private failure: ((handler: InformerHandler) => void) | undefined;
  private mustRelist = false;
  private endWatch: (() => void) | undefined;
  /** The collection's version at some time, which the watch has yet to reach. */
  private mark: { readonly at: number; version: number } | undefined;
  private reached = Number.NaN;

  /** It begins once `ready` has resolved, so that readers who come together share the first list. */
  constructor(
    private readonly collection: Collection,
    ready?: Promise<void>,
    private readonly onClose?: () => void,
  ) {
    void this.run(ready);
  }

  get isClosed(): boolean {
    return this.stopped.signal.aborted;
  }

  add(handler: InformerHandler): void {
    this.handlers.add(handler);
    this.listFor(handler);
    // The next try may be a minute away. Not at once, since the reader is still being built.
    queueMicrotask(() => this.failure && this.tell([handler], this.failure));
  }

  remove(handler: InformerHandler): void {
    this.handlers.delete(handler);
    this.listing.delete(handler);
    if (this.needs.length > 0 || this.isClosed) return;
    this.stopped.abort();
    this.onClose?.();
    for (const each of this.handlers) each.onClose?.();
  }

  /** Gives one reader every object again. The watch goes on meanwhile, so that it stays live for the others. */
  listFor(handler: InformerHandler): void {
    if (this.state === 'listing') this.late.add(handler);
    if (this.state !== 'watching') return;
    // The watch that is open may outlast what this reader can wait for.
    if (this.labelSelector !== this.commonSelector || this.renewSeconds * 2 < this.watchSeconds) {
      this.relist();
      return;
    }
    const changed = new Set<string>();
    const isWanted = (): boolean => this.listing.get(handler) === changed;
    this.listing.set(handler, changed);
    this.list([handler], isWanted, changed).then(
      () => isWanted() && this.listing.delete(handler) && handler.onWatch(),
      () => isWanted() && this.relist(),
    );
  }

  private get needs(): WatchNeeds[] {
    return [...this.handlers].flatMap(({ needs }) => needs ?? []);
  }

  private get renewSeconds(): number {
    return Math.min(...this.needs.map(({ renewSeconds }) => renewSeconds));
  }

  private get commonSelector(): string | undefined {
    const selectors = new Set(this.needs.map(({ labelSelector }) => labelSelector || undefined));
    return selectors.size === 1 ? [...selectors][0] : undefined;
  }

  private relist(): void {
    this.mustRelist = true;
    this.endWatch?.();
  }

  private async run(ready: Promise<void> | undefined): Promise<void> {
    await ready;
    while (!this.isClosed) await this.pause(await this.follow());
  }

  /** Until something fails. Gives the time to wait before the next list. */
  private async follow(): Promise<number> {
    let listed: Listed | undefined;
    try {
      this.state = 'listing';
      this.mustRelist = false;
      this.watchSeconds = 0;
      this.mark = this.failure = undefined;
      this.labelSelector = this.commonSelector;
      listed = await this.list([...this.handlers], () => !this.isClosed);
      this.state = 'watching';
      for (const handler of this.late) if (this.handlers.has(handler)) this.listFor(handler);
      for (let { version } = listed; !this.isClosed && !this.mustRelist; ) {
        const notBefore = clock.now() + MIN_ROUND_MS;
        version = await this.watch(version);
        await this.pause(notBefore - clock.now());
      }
      return 0;
    } catch (error) {
      if (this.isClosed || (this.mustRelist && listed)) return 0;
      if (error instanceof Refusal && error.code === 410) return MIN_ROUND_MS;
      return this.noteFailure(error, listed);
    } finally {
      this.state = 'waiting';
      this.listing.clear();
      this.late.clear();
    }
  }

  private async list(
    handlers: InformerHandler[],
    isWanted: () => boolean,
    skipped?: Set<string>,
  ): Promise<Listed> {
    const startedAt = clock.now();
    const listed = { version: '', count: 0 };
    for (const handler of handlers) handler.onListStart();
    for await (const page of pagesOf(this.collection, {
      labelSelector: this.labelSelector,
      limit: PAGE_SIZE,
    })) {
      if (!isWanted()) throw new Error('the list is no longer wanted');
      for (const object of page.items.filter((each) => !skipped?.has(itemKeyOf(each))))
        this.tell(handlers, (handler) => handler.onEvent({ type: 'ADDED', object }));
      listed.version = page.resourceVersion;
      listed.count += page.items.length;
    }
    this.tell(handlers, (handler) => handler.onListEnd(listed.version, startedAt));
    return listed;
  }

  /** A reader that only listens in must not stop the informer for the others. */
  private tell(handlers: Iterable<InformerHandler>, tell: (handler: InformerHandler) => void): void {
    for (const handler of handlers) {
      try {
        if (this.handlers.has(handler)) tell(handler);
      } catch (error) {
        if (handler.needs) throw error;
        handler.onFailure(error, false);
      }
    }
  }

  /** Gives the version to go on from. */
  private async watch(resourceVersion: string): Promise<string> {
    const timeoutSeconds = this.renewSeconds;
    this.watchSeconds = timeoutSeconds;
    const query = {
      labelSelector: this.labelSelector,
      resourceVersion,
      timeoutSeconds,
      allowWatchBookmarks: true,
    };
    const dueAt = clock.now() + timeoutSeconds * 1000;
    const ended = new AbortController();
    const end = (): void => ended.abort();
    this.endWatch = end;
    const timer = clock.setTimeout(end, timeoutSeconds * 1000 + GRACE_MS);
    this.stopped.signal.addEventListener('abort', end);
    let version = resourceVersion;
    let lastEventAt = -Infinity;
    try {
      const events = await this.collection.watch(query, ended.signal);
      this.failures = 0;
      for (const handler of this.handlers) if (!this.listing.has(handler)) handler.onWatch();
      for await (const event of events) {
        version = textAt(event.object, 'metadata.resourceVersion') ?? version;
        for (const changed of this.listing.values()) changed.add(itemKeyOf(event.object));
        this.tell(this.handlers, (handler) => handler.onEvent(event));
        this.reached = Number.parseInt(version, 10);
        this.checkMark();
        lastEventAt = clock.now();
      }
      // An API server ends a watch early when its reader falls behind, and on time whatever is still unsent.
      const now = clock.now();
      if (now >= dueAt && now - lastEventAt >= QUIET_MS) this.confirm(dueAt);
      else if (now >= dueAt && this.needs.some((each) => !each.pollsWithoutWatch)) void this.setMark();
      return version;
    } finally {
      clock.clear(timer);
      this.stopped.signal.removeEventListener('abort', end);
      end();
    }
  }

  /** A busy watch proves itself by reaching a version that was once the newest. */
  private async setMark(): Promise<void> {
    const mark = { at: clock.now(), version: Infinity };
    this.mark = mark;
    // A failure costs this one proof, and not the watch.
    const page = await this.collection.page({ limit: 1 }).catch(() => undefined);
    mark.version = Number.parseInt(page?.resourceVersion ?? '', 10);
    this.checkMark();
  }

  private checkMark(): void {
    if (this.mark && this.reached >= this.mark.version) this.confirm(this.mark.at);
  }

  private confirm(at: number): void {
    this.mark = undefined;
    for (const handler of this.handlers) if (!this.listing.has(handler)) handler.onConfirm?.(at);
  }

  private noteFailure(error: unknown, listed: Listed | undefined): number {
    const isWatchDenied = error instanceof MissingRight && listed !== undefined;
    this.failure = (handler) => handler.onFailure(error, isWatchDenied);
    this.tell(this.handlers, this.failure);
    const polls = this.needs.filter((each) => each.pollsWithoutWatch).map((each) => each.renewSeconds * 1000);
    if (isWatchDenied && polls.length > 0) {
      this.failures = 0;
      return Math.max(Math.min(...polls), (listed.count / PAGE_SIZE) * MIN_ROUND_MS * 1.5);
    }
    if (error instanceof NoRoom) return NO_ROOM_BACKOFF_MS * (1 + Math.random());
    const ifDenied = this.needs.map(({ maxBackoffMs }) => maxBackoffMs ?? MAX_BACKOFF_MS.missingRight);
    const maxMs = error instanceof MissingRight ? Math.min(...ifDenied) : MAX_BACKOFF_MS.outage;
    // The jitter keeps replicas from listing together when an API server comes back.
    return Math.min(maxMs, MIN_ROUND_MS * 2 ** this.failures++) * (0.5 + Math.random() / 2);
  }

  private async pause(ms: number): Promise<void> {
    if (ms > 0) await clock.sleep(ms, { signal: this.stopped.signal, ref: false }).catch(() => {});
  }
}

interface Listed {
  readonly version: string;
  readonly count: number;
}

/** The name of a role or a binding can be of any length. No name holds a `%`. */
export function itemKey(namespace: string | undefined, name = ''): string {
  return `${namespace ?? ''}/${name.length > MAX_NAME_LENGTH ? `%${sha256(name)}` : name}`;
}

export function itemKeyOf(object: Manifest): string {
  return itemKey(textAt(object, 'metadata.namespace'), textAt(object, 'metadata.name'));
}
