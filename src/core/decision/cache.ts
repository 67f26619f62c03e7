import { LRUCache } from 'lru-cache';
import { Outage } from '../../contract/refusal.js';
import type { Validity } from '../../sources/watching.js';
import { clock } from '../../support/clock.js';
import type { InvalidationToken } from '../../support/invalidation.js';

/** No failure is kept for longer, and nothing that has been invalidated. */
export const SHORT_TTL_MS = 1000;
const MAX_FAILURES = 5000;

/** A value and its times, on the clock of `clock.now()`. Its age counts from when its load began. */
export interface CacheEntry<Value> {
  readonly value: Value;
  readonly loadedAt: number;
  refreshAt: number;
  expiresAt: number;
  /** It is void as soon as one of these is not current. */
  readonly tokens: readonly InvalidationToken[];
  /** For a value from a watch: has its next load checked by a read. */
  readonly markStale?: (() => void) | undefined;
}

type Failure = Pick<CacheEntry<unknown>, 'expiresAt' | 'tokens'> & { readonly error: unknown };

export interface CacheReads {
  readonly name: string;
  readonly hits: number;
  readonly misses: number;
}

export interface CacheOptions<Value> {
  readonly maxBytes: number;
  /** Roughly what an entry holds in memory. */
  readonly bytesOf: (value: Value) => number;
  readonly failureMs: number;
}

/** A bounded LRU whose loads are shared. Failures are kept apart, so that a flood of them evicts nothing. */
export class Cache<Value> implements CacheReads {
  hits = 0;
  misses = 0;
  private readonly values: LRUCache<string, CacheEntry<Value>>;
  private readonly failures = new LRUCache<string, Failure>({
    maxSize: MAX_FAILURES,
    sizeCalculation: () => 1,
  });
  private readonly loading = new Map<string, Promise<CacheEntry<Value>>>();

  constructor(
    readonly name: string,
    private readonly options: CacheOptions<Value>,
  ) {
    this.values = new LRUCache({
      maxSize: options.maxBytes,
      sizeCalculation: ({ value }) => options.bytesOf(value),
    });
  }

  /** The entry, if it has not expired. */
  peek(key: string, now: number): CacheEntry<Value> | undefined {
    const entry = this.values.get(key);
    return entry !== undefined && isValid(entry, now) ? entry : undefined;
  }

  /** An entry that was valid when asked for. With `refresh`, one that is due is loaded again first. `tokens` date a failure. */
  async read(
    key: string,
    load: () => Promise<CacheEntry<Value>>,
    refresh: boolean,
    tokens: readonly InvalidationToken[] = [],
  ): Promise<CacheEntry<Value>> {
    const now = clock.now();
    const cached = this.peek(key, now);
    if (cached && !(refresh && now >= cached.refreshAt)) {
      this.hits++;
      return cached;
    }
    if (!cached) this.misses++;
    const failure = this.failures.get(key);
    if (failure && isValid(failure, now)) throw failure.error;

    // A slow load may have begun so long ago that its result is already too old for this reader.
    const pending = this.loading.get(key);
    const shared = pending && (await pending);
    if (shared && isValid(shared, now)) return shared;
    return this.loading.get(key) ?? this.load(key, load, tokens);
  }

  /** Frees expired entries, which hold tokens as well as memory. */
  sweep(): void {
    const now = clock.now();
    for (const cache of [this.values, this.failures]) {
      const expired: string[] = [];
      cache.forEach((entry, key) => {
        if (!isValid(entry, now)) expired.push(key);
      });
      for (const key of expired) cache.delete(key);
    }
  }

  clear(): void {
    this.values.clear();
    this.failures.clear();
    this.loading.clear();
  }

  private async load(
    key: string,
    load: () => Promise<CacheEntry<Value>>,
    tokens: readonly InvalidationToken[],
  ): Promise<CacheEntry<Value>> {
    const loading = load();
    this.loading.set(key, loading);
    // After a `clear`, what was already on its way must not come back in.
    const isCurrent = (): boolean => this.loading.get(key) === loading && this.loading.delete(key);
    try {
      const entry = await loading;
      if (isCurrent()) this.values.set(key, entry);
      return entry;
    } catch (error) {
      if (isCurrent()) this.noteFailure(key, error, tokens);
      throw error;
    }
  }

  private noteFailure(key: string, error: unknown, tokens: readonly InvalidationToken[]): void {
    // An outage says nothing against the entry, which lasts out its time.
    if (!(error instanceof Outage)) this.values.delete(key);
    const { failureMs } = this.options;
    if (failureMs > 0) this.failures.set(key, { error, expiresAt: clock.now() + failureMs, tokens });
  }
}

export function isValid({ expiresAt, tokens }: Omit<Failure, 'error'>, now: number): boolean {
  for (const { isCurrent } of tokens) if (!isCurrent) return false;
  return now < expiresAt;
}

/** A refresh begins this long before the end, or a quarter of the lifetime if that is less. */
const MAX_REFRESH_LEAD_MS = 6000;

/** How long what is made of an answer may be kept. */
export interface Lifetime {
  readonly ttlMs: number;
  readonly tokens?: readonly InvalidationToken[];
  /** A watch may let it be kept for longer. */
  validityOf?(answer: unknown, askedAt: number): Validity | undefined;
}

export interface Lookup<Answer, Value> extends Lifetime {
  /** A failed connect shows what is about the workload to be out of date. A 401 shows that of a credential. */
  readonly about?: 'workload' | 'pods' | 'credential';
  ask(): Promise<Answer>;
  /** Throws a Refusal. Undefined is a Pod that failed its check, which is a failure like any other. */
  check(answer: Answer): Value;
}

export async function load<Answer, Value>(
  lookup: Lookup<Answer, Value>,
  isRetry = false,
): Promise<CacheEntry<Value>> {
  const { ttlMs, tokens = [] } = lookup;
  const askedAt = clock.now();
  const answer = await lookup.ask();
  const validity = lookup.validityOf?.(answer, askedAt);
  // A refusal never rests on a watch alone, which may be behind.
  if (validity?.markStale && !isRetry && !passes(lookup, answer)) {
    validity.markStale();
    return load(lookup, true);
  }
  const value = lookup.check(answer);
  const lifetimeMs = value === undefined ? Math.min(SHORT_TTL_MS, ttlMs) : (validity?.ttlMs ?? ttlMs);
  return {
    value,
    loadedAt: Math.min(askedAt, validity?.knownAt ?? askedAt),
    refreshAt: askedAt + lifetimeMs - Math.min(lifetimeMs / 4, MAX_REFRESH_LEAD_MS),
    expiresAt: askedAt + lifetimeMs,
    tokens: validity ? tokens.concat(validity.tokens) : tokens,
    markStale: validity?.markStale,
  };
}

function passes<Answer>(lookup: Lookup<Answer, unknown>, answer: Answer): boolean {
  try {
    return lookup.check(answer) !== undefined;
  } catch {
    return false;
  }
}
