import type { Manifest } from './dot-path.js';
import { Refusal } from './refusal.js';

// Lists and watches, as the Kubernetes API defines them.

export interface Selectors {
  readonly labelSelector?: string | undefined;
  readonly fieldSelector?: string | undefined;
}

export interface PageQuery extends Selectors {
  /** A page may hold fewer, and yet not be the last. */
  readonly limit: number;
  readonly continue?: string | undefined;
  /** The exact version to read at. Default: the newest. */
  readonly resourceVersion?: string | undefined;
}

export interface Page {
  readonly items: readonly Manifest[];
  readonly resourceVersion: string;
  /** Absent on the last page. */
  readonly continue: string | undefined;
}

export interface WatchQuery extends Selectors {
  readonly resourceVersion?: string | undefined;
  readonly allowWatchBookmarks?: boolean | undefined;
  readonly sendInitialEvents?: boolean | undefined;
  readonly timeoutSeconds?: number | undefined;
}

export interface WatchEvent {
  readonly type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  readonly object: Manifest;
}

/** What many watches queue for before each reads a large event. */
export interface Turns {
  run<Result>(task: () => Promise<Result>): Promise<Result>;
}

/** The objects of one resource. A version that is too old is a thrown Refusal with the code 410. */
export interface Collection {
  page(query: PageQuery): Promise<Page>;
  /** Resolves once the watch is open. It reads no further than its consumer, and lasts until `signal` aborts. */
  watch(query: WatchQuery, signal: AbortSignal, turns?: Turns): Promise<AsyncIterable<WatchEvent>>;
}

/** The annotation of the bookmark that follows the events of `sendInitialEvents`. */
export const INITIAL_EVENTS_END = 'k8s.io/initial-events-end';

/** Whether a watch begins with an `ADDED` for each object that exists. */
export function startsWithAll({ resourceVersion, sendInitialEvents }: WatchQuery): boolean {
  return sendInitialEvents ?? (!resourceVersion || resourceVersion === '0');
}

/** Every page of one version, each read when the one before has been taken. */
export async function* pagesOf(collection: Pick<Collection, 'page'>, query: PageQuery): AsyncGenerator<Page> {
  for (let next = query; ; ) {
    const page = await collection.page(next);
    yield page;
    if (!page.continue) return;
    next = { ...query, resourceVersion: undefined, continue: page.continue };
  }
}

export function expired(): Refusal {
  return new Refusal(410, 'relay', 'too old resource version or continue token; list again');
}
