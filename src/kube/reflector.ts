import { sha256 } from '../contract/caller.js';
import { type Collection, pagesOf, type Selectors } from '../contract/collection.js';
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

export interface ReflectorOptions<Item> extends Selectors {
  /** How long each watch lasts. That it ends on time is the only sign that a quiet one is live. */
  readonly renewSeconds: number;
  /** Without the right to watch, it lists again this often. */
  readonly pollsWithoutWatch?: boolean;
  /** What to keep of an object, or undefined for nothing. */
  convert(object: Manifest, before: Item | undefined): Item | undefined;
  onChange?(now: Item | undefined, before: Item | undefined): void;
  /** Called after each list. What came and went since the last watch is lost. */
  onList?(): void;
  /** Called when `items` is known to hold every change up to this time, by `clock.now()`. */
  onConfirm?(at: number): void;
  /** Called when it stops following the collection or the cause changes, and with undefined when it follows it again. */
  onProblem?(error: unknown): void;
}

/** Thrown by `convert`. All items are then dropped, and a new list is tried later. */
export class NoRoom extends Error {}

/** Keeps a copy of a collection, from one paged list and then watches. */
export class Reflector<Item> {
  /** By `itemKey`. */
  readonly items = new Map<string, Item>();
  /** Since when it has followed with no failure, by `clock.now()`. Undefined while it does not. */
  steadySince: number | undefined;
  private readonly stopped = new AbortController();
  private failures = 0;
  private mustRelist = false;
  private endWatch: (() => void) | undefined;
  private problem: unknown;
  /** The collection's version at some time, which the watch has yet to reach. */
  private mark: { readonly at: number; version: number } | undefined;
  private reached = Number.NaN;

  constructor(
    private readonly collection: Collection,
    private readonly options: ReflectorOptions<Item>,
  ) {
    void this.run();
  }

  close(): void {
    this.stopped.abort();
  }

  /** Converts every object again, each with its present item. This is no failure, so `steadySince` stays. */
  relist(): void {
    this.mustRelist = true;
    this.endWatch?.();
  }

  private async run(): Promise<void> {
    while (!this.stopped.signal.aborted) await this.pause(await this.follow());
  }

  /** Until something fails. Gives the time to wait before the next list. */
  private async follow(): Promise<number> {
    const { renewSeconds, pollsWithoutWatch } = this.options;
    let version: string | undefined;
    try {
      this.mustRelist = false;
      version = await this.list();
      if (pollsWithoutWatch) this.noteSteady();
      while (!this.stopped.signal.aborted && !this.mustRelist) {
        const notBefore = clock.now() + MIN_ROUND_MS;
        version = await this.watch(version);
        await this.pause(notBefore - clock.now());
      }
      return 0;
    } catch (error) {
      if (this.mustRelist && version !== undefined) return 0;
      if (error instanceof Refusal && error.code === 410) return MIN_ROUND_MS;
      if (error instanceof MissingRight && version !== undefined && pollsWithoutWatch)
        return Math.max(renewSeconds * 1000, (this.items.size / PAGE_SIZE) * MIN_ROUND_MS * 1.5);
      return this.noteFailure(error);
    }
  }

  private async list(): Promise<string> {
    const { labelSelector, fieldSelector } = this.options;
    const startedAt = clock.now();
    const gone = new Set(this.items.keys());
    let version = '';
    this.mark = undefined;
    for await (const page of pagesOf(this.collection, { labelSelector, fieldSelector, limit: PAGE_SIZE })) {
      this.stopped.signal.throwIfAborted();
      for (const object of page.items) {
        gone.delete(keyOf(object));
        this.put(keyOf(object), object);
      }
      version = page.resourceVersion;
    }
    for (const key of gone) this.put(key, undefined);
    this.options.onList?.();
    this.options.onConfirm?.(startedAt);
    return version;
  }

  /** Gives the version to go on from. */
  private async watch(resourceVersion: string): Promise<string> {
    const { labelSelector, fieldSelector, renewSeconds: timeoutSeconds } = this.options;
    const query = {
      labelSelector,
      fieldSelector,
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
      this.noteSteady();
      for await (const { type, object } of events) {
        version = textAt(object, 'metadata.resourceVersion') ?? version;
        if (type !== 'BOOKMARK') this.put(keyOf(object), type === 'DELETED' ? undefined : object);
        this.reached = Number.parseInt(version, 10);
        this.checkMark();
        lastEventAt = clock.now();
      }
      // An API server ends a watch early when its reader falls behind, and on time whatever is still unsent.
      const now = clock.now();
      if (now >= dueAt && now - lastEventAt >= QUIET_MS) this.confirm(dueAt);
      else if (now >= dueAt && this.options.onConfirm) void this.setMark();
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
    this.options.onConfirm?.(at);
  }

  private put(key: string, object: Manifest | undefined): void {
    const before = this.items.get(key);
    const item = object && this.options.convert(object, before);
    if (item === undefined) this.items.delete(key);
    else this.items.set(key, item);
    if (item !== before) this.options.onChange?.(item, before);
  }

  private noteSteady(): void {
    this.steadySince ??= clock.now();
    if (this.failures > 0) this.options.onProblem?.(undefined);
    this.failures = 0;
  }

  private noteFailure(error: unknown): number {
    this.steadySince = undefined;
    const isNew = this.failures++ === 0 || Object(error).constructor !== Object(this.problem).constructor;
    this.problem = error;
    if (isNew && !this.stopped.signal.aborted) this.options.onProblem?.(error);
    if (error instanceof NoRoom) {
      for (const key of this.items.keys()) this.put(key, undefined);
      return NO_ROOM_BACKOFF_MS * (1 + Math.random());
    }
    const maxMs = error instanceof MissingRight ? MAX_BACKOFF_MS.missingRight : MAX_BACKOFF_MS.outage;
    // The jitter keeps replicas from listing together when an API server comes back.
    return Math.min(maxMs, MIN_ROUND_MS * 2 ** (this.failures - 1)) * (0.5 + Math.random() / 2);
  }

  private async pause(ms: number): Promise<void> {
    if (ms > 0) await clock.sleep(ms, { signal: this.stopped.signal, ref: false }).catch(() => {});
  }
}

/** The name of a role or a binding can be of any length. No name holds a `%`. */
export function itemKey(namespace: string | undefined, name = ''): string {
  return `${namespace ?? ''}/${name.length > MAX_NAME_LENGTH ? `%${sha256(name)}` : name}`;
}

function keyOf(object: Manifest): string {
  return itemKey(textAt(object, 'metadata.namespace'), textAt(object, 'metadata.name'));
}
