import type { WatchEvent } from '../contract/collection.js';
import type { Manifest } from '../contract/dot-path.js';
import { MissingResource, MissingRight } from '../contract/refusal.js';
import { clock } from '../support/clock.js';
import { type Informer, type InformerHandler, itemKeyOf, NoRoom, type WatchNeeds } from './informer.js';

export interface ReflectorOptions<Item> extends WatchNeeds {
  /** What to keep of an object, or undefined for nothing. It may be given objects that `labelSelector` does not pick. */
  convert(object: Manifest, before: Item | undefined): Item | undefined;
  onChange?(now: Item | undefined, before: Item | undefined): void;
  /** Called after each list. What came and went since the last watch is lost. */
  onList?(): void;
  /** Called when `items` is known to hold every change up to this time, by `clock.now()`. */
  onConfirm?(at: number): void;
  /** Called when it stops following the collection or the cause changes, and with undefined when it follows it again. */
  onProblem?(error: unknown): void;
  /** Called each time that the API server denies the list or the watch. */
  onDenied?(): void;
}

/** What one reader keeps of an informer's objects. */
export class Reflector<Item> implements InformerHandler {
  /** By `itemKey`. */
  readonly items = new Map<string, Item>();
  /** Since when it has followed with no failure, by `clock.now()`. Undefined while it does not. */
  steadySince: number | undefined;
  /** Those that the list under way has not shown yet. */
  private unseen = new Set<string>();
  private problem: unknown;

  constructor(
    private readonly informer: Informer,
    readonly needs: ReflectorOptions<Item>,
  ) {
    informer.add(this);
  }

  close(): void {
    this.informer.remove(this);
  }

  clear(): void {
    for (const key of this.items.keys()) this.put(key, undefined);
  }

  /** Converts every object again, each with its present item. This is no failure, so `steadySince` stays. */
  relist(): void {
    this.informer.listFor(this);
  }

  onListStart(): void {
    this.unseen = new Set(this.items.keys());
  }

  onEvent({ type, object }: WatchEvent): void {
    if (type === 'BOOKMARK') return;
    const key = itemKeyOf(object);
    this.unseen.delete(key);
    this.put(key, type === 'DELETED' ? undefined : object);
  }

  onListEnd(_version: string, startedAt: number): void {
    for (const key of this.unseen) this.put(key, undefined);
    this.unseen.clear();
    this.needs.onList?.();
    this.onConfirm(startedAt);
    if (this.needs.pollsWithoutWatch) this.onWatch();
  }

  onWatch(): void {
    const hadProblem = this.problem !== undefined;
    this.steadySince ??= clock.now();
    this.problem = undefined;
    if (hadProblem) this.needs.onProblem?.(undefined);
  }

  onConfirm(at: number): void {
    this.needs.onConfirm?.(at);
  }

  onFailure(error: unknown, isWatchDenied: boolean): void {
    if (isWatchDenied && this.needs.pollsWithoutWatch) return;
    const isNew = Object(error).constructor !== Object(this.problem).constructor;
    this.steadySince = undefined;
    this.problem = error;
    if (isNew) this.needs.onProblem?.(error);
    if (error instanceof NoRoom) this.clear();
    if (error instanceof MissingRight && !(error instanceof MissingResource)) this.needs.onDenied?.();
  }

  private put(key: string, object: Manifest | undefined): void {
    const before = this.items.get(key);
    const item = object && this.needs.convert(object, before);
    if (item === undefined) this.items.delete(key);
    else this.items.set(key, item);
    if (item !== before) this.needs.onChange?.(item, before);
  }
}
