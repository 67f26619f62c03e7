import type { Validity } from '../../sources/watching.js';
import { clock } from '../../support/clock.js';
import type { InvalidationToken } from '../../support/invalidation.js';
import { type CacheEntry, SHORT_TTL_MS } from './cache.js';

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
  readonly about?: 'workload' | 'credential';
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
