import { clock } from '../../support/clock.js';
import { type CacheEntry, type Lookup, SHORT_TTL_MS } from './cache.js';

type Expirable = Pick<CacheEntry<unknown>, 'loadedAt' | 'expiresAt' | 'markStale'>;

/** The cache entries behind one decision. What is derived from them is only as fresh as the oldest. */
export class Dependencies {
  private readonly startedAt = clock.now();
  private readonly inputs: CacheEntry<unknown>[] = [];
  private readonly ofWorkload: Expirable[] = [];
  private readonly credentials: CacheEntry<unknown>[] = [];
  private expiresAt = Infinity;
  private result: CacheEntry<unknown> | undefined;

  add(input: CacheEntry<unknown>, about: Lookup<unknown, unknown>['about']): void {
    this.inputs.push(input);
    if (about) this.ofWorkload.push(about === 'pods' ? weakly(input) : input);
    if (about === 'credential') this.credentials.push(input);
  }

  /** For a lookup that has failed. A decision may go on without it, and no watch would tell when it is mended. */
  addFailure(ttlMs: number): void {
    this.expiresAt = Math.min(this.expiresAt, this.startedAt + ttlMs);
  }

  /** Dates the decision by its inputs, and lets go of those that nothing will invalidate. */
  conclude<Value>(value: Value): CacheEntry<Value> {
    const tokens = [...new Set(this.inputs.flatMap((input) => input.tokens))];
    const { startedAt, expiresAt } = this;
    const result = { value, loadedAt: startedAt, refreshAt: Infinity, expiresAt, tokens };
    for (const input of this.inputs.splice(0)) {
      result.refreshAt = Math.min(result.refreshAt, input.refreshAt);
      result.expiresAt = Math.min(result.expiresAt, input.expiresAt);
    }
    // The jitter keeps decisions that were made together from being refreshed together. The inputs of one still are.
    if (result.expiresAt < Infinity)
      result.refreshAt += (result.expiresAt - result.refreshAt) * Math.random() * 0.4;
    this.result = result;
    return result;
  }

  /** After a refusal: lets no input last beyond a second, and tells whether any was already older. */
  invalidateAll(): boolean {
    for (const input of this.inputs) shorten(input);
    return this.inputs.some(({ loadedAt }) => loadedAt + SHORT_TTL_MS <= this.startedAt);
  }

  /** The same for the inputs that are about the workload. */
  invalidate(): boolean {
    this.expire(this.ofWorkload);
    return this.ofWorkload.some(({ loadedAt }) => loadedAt + SHORT_TTL_MS <= this.startedAt);
  }

  invalidateCredentials(): void {
    this.expire(this.credentials);
  }

  /** Expires these inputs and the decision, but none before it is a second old. */
  private expire(inputs: readonly Expirable[]): void {
    for (const input of inputs) {
      shorten(input);
      if (this.result) this.result.expiresAt = Math.min(this.result.expiresAt, input.expiresAt);
    }
  }
}

/** A list of Pods can be large, and a plan must not keep it once its cache has let go. */
function weakly(input: CacheEntry<unknown>): Expirable {
  const held = new WeakRef(input);
  const markStale = (): void => {
    const entry = held.deref();
    if (entry) shorten(entry);
  };
  return { loadedAt: input.loadedAt, expiresAt: input.expiresAt, markStale };
}

function shorten(input: Expirable): void {
  input.expiresAt = Math.min(input.expiresAt, input.loadedAt + SHORT_TTL_MS);
  input.markStale?.();
}
