import type { Assurance } from '../sources/watching.js';
import { clock } from '../support/clock.js';
import type { Version } from '../support/versions.js';
import { type Dated, SHORT_TTL_MS } from './cache.js';

/** A refresh begins this long before the end, or a quarter of the lifetime if that is less. */
const MAX_REFRESH_LEAD_MS = 6000;

/** How long what is made of an answer may be kept. */
export interface Lifetime {
  readonly ttlMs: number;
  readonly versions?: readonly Version[];
  /** A watch may let it be kept for longer. */
  assure?(answer: unknown, askedAt: number): Assurance | undefined;
}

export interface Lookup<Answer, Value> extends Lifetime {
  ask(): Promise<Answer>;
  /** Throws a Refusal. Undefined is a Pod that failed its check, which is a failure like any other. */
  check(answer: Answer): Value;
}

export async function load<Answer, Value>(
  lookup: Lookup<Answer, Value>,
  isRetry = false,
): Promise<Dated<Value>> {
  const { ttlMs, versions = [] } = lookup;
  const askedAt = clock.now();
  const answer = await lookup.ask();
  const assurance = lookup.assure?.(answer, askedAt);
  // A refusal never rests on a watch alone, which may be behind.
  if (assurance?.doubt && !isRetry && !passes(lookup, answer)) {
    assurance.doubt();
    return load(lookup, true);
  }
  const value = lookup.check(answer);
  const lifetimeMs = value === undefined ? Math.min(SHORT_TTL_MS, ttlMs) : (assurance?.ttlMs ?? ttlMs);
  return {
    value,
    loadedAt: Math.min(askedAt, assurance?.knownAt ?? askedAt),
    refreshAt: askedAt + lifetimeMs - Math.min(lifetimeMs / 4, MAX_REFRESH_LEAD_MS),
    expiresAt: askedAt + lifetimeMs,
    versions: assurance ? versions.concat(assurance.versions) : versions,
    doubt: assurance?.doubt,
  };
}

function passes<Answer>(lookup: Lookup<Answer, unknown>, answer: Answer): boolean {
  try {
    return lookup.check(answer) !== undefined;
  } catch {
    return false;
  }
}
