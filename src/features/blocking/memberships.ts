import type { Caller, TokenCaller } from '../../contract/caller.js';
import { Outage, Refusal, UnverifiedDenial } from '../../contract/refusal.js';
import { Cache, type CacheEntry, SHORT_TTL_MS } from '../../core/decision/cache.js';
import type { LookupLimiter } from '../../core/decision/lookup-limiter.js';
import type { Authorizer } from '../../sources/authorizer.js';
import { clock } from '../../support/clock.js';
import { Semaphore } from '../../support/semaphore.js';
import type { Membership } from './block-list.js';

const MAX_BYTES = 16 * 1024 * 1024;
const MAX_RECHECKS_AT_ONCE = 32;

/** Each token's user and groups, for the block list. Unlike a name in `Identities`, groups can change, so they are kept only for `ttlMs`. */
export class Memberships {
  private readonly cache = new Cache<Membership>('membership', {
    maxBytes: MAX_BYTES,
    bytesOf: ({ user, groups }) => groups.reduce((sum, group) => sum + 32 + group.length, 400 + user.length),
    failureMs: SHORT_TTL_MS,
  });
  private readonly rechecks = new Semaphore(MAX_RECHECKS_AT_ONCE);

  /** On kcp, a token's groups can differ between workspaces. */
  constructor(
    private readonly authorizer: Pick<Authorizer, 'identify'>,
    private readonly limiter: LookupLimiter,
    private readonly ttlMs: number,
    private readonly isByWorkspace: boolean,
  ) {}

  keyOf({ key }: Caller, workspace: string | undefined): string {
    return this.isByWorkspace ? `${key} ${workspace}` : key;
  }

  /** For a new call. What is at hand comes with no promise, and is refreshed behind the call if it is due. */
  of(caller: Caller, workspace: string | undefined): Membership | Promise<Membership> {
    if (caller.type === 'user') return caller.identity;
    const now = clock.now();
    const entry = this.cache.peek(this.keyOf(caller, workspace), now);
    if (!entry) return this.read(caller, workspace, false);
    if (now >= entry.refreshAt) {
      this.read(caller, workspace, true).catch(() => {});
      entry.refreshAt = now + SHORT_TTL_MS;
    }
    return entry.value;
  }

  /** For an accepted caller. It is outside their share of lookups, which they could fill to put off being cut off. */
  async recheck(caller: Caller, workspace: string | undefined): Promise<Membership> {
    if (caller.type === 'user') return caller.identity;
    const entry = this.cache.peek(this.keyOf(caller, workspace), clock.now());
    return entry?.value ?? this.rechecks.run(() => this.identify(caller, workspace));
  }

  private async read(
    caller: TokenCaller,
    workspace: string | undefined,
    refresh: boolean,
  ): Promise<Membership> {
    const load = async (): Promise<CacheEntry<Membership>> => {
      const loadedAt = clock.now();
      const value = await this.limiter.run(caller, () => this.identify(caller, workspace), workspace);
      const refreshAt = loadedAt + this.ttlMs * (0.75 + Math.random() * 0.1);
      return { value, loadedAt, refreshAt, expiresAt: loadedAt + this.ttlMs, tokens: [] };
    };
    return (await this.cache.read(this.keyOf(caller, workspace), load, refresh)).value;
  }

  private async identify(caller: TokenCaller, workspace: string | undefined): Promise<Membership> {
    try {
      const { user, groups } = await this.authorizer.identify(caller, workspace);
      return { user, groups };
    } catch (error) {
      const isReviewRefused = error instanceof Refusal && (error.code === 403 || error.code === 404);
      if (!isReviewRefused || error instanceof UnverifiedDenial) throw error;
      const problem = 'the block list cannot be checked: the API server does not say whose token this is';
      throw new Outage('authorize', error.message, problem);
    }
  }
}
