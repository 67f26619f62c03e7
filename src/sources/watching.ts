import type { ObjectRef } from '../contract/object-ref.js';
import type { InvalidationToken } from '../support/invalidation.js';
import type { ObjectStore } from './object-store.js';

/** What a watch says of an answer: it may be kept this long, unless one of the tokens is invalidated sooner. */
export interface Validity {
  readonly ttlMs: number;
  readonly tokens: readonly InvalidationToken[];
  /** When an answer from memory was last known to be true, by `clock.now()`. */
  readonly knownAt?: number;
  /** Has the next such answer checked by a read. */
  readonly markStale?: () => void;
}

/** Answers from memory what a live watch holds, and reads the rest. */
export interface WatchedStore extends ObjectStore {
  /** Whether a live watch covers the object's kind and namespace. It tells nothing of whether the object exists. */
  covers(ref: ObjectRef): boolean;
  /** For an answer of this store's, if a watch stands behind it. */
  validityOf(answer: object): Validity | undefined;
  /** Has the next answer for the object checked by a read. */
  markStale(ref: ObjectRef): void;
}

/** Watches RBAC, so that what the authorizer has allowed can be kept for longer. It allows nothing itself. */
export interface WatchedRights {
  /** For a right that has just been allowed. Undefined if that may be kept only for the authorizer's own time. */
  validityOf(ref: ObjectRef, askedAt: number): Validity | undefined;
  /** The listener hears of the objects on which callers may have lost a right. */
  onChange(listener: (isAffected: (ref: ObjectRef) => boolean) => void): void;
}

export interface WatchStatus {
  readonly resource: string;
  readonly isLive: boolean;
  /** How often it has stopped being live. */
  readonly lapses: number;
}

/** What a source offers with `kubernetes.watch`. */
export interface Watching {
  readonly store: WatchedStore;
  /** Only with a `decisionSeconds` that is longer than `cacheSeconds`. */
  readonly rights: WatchedRights | undefined;
  /** Whether the first lists are over, however they have ended. */
  hasStarted(): boolean;
  statuses(): readonly WatchStatus[];
  bytes(): number;
}
