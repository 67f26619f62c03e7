import { setTimeout } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import type { Caller, TokenCaller } from '../contract/caller.js';
import type { Source } from '../sources/source.js';

const UNKNOWN = 'unknown';
const MAX_NAMES = 100_000;
const NAME_LIFETIME_MS = 10 * 60_000;
const FAILURE_LIFETIME_MS = 1000;
const PATIENCE_MS = 500;

/** Who a token belongs to, for messages and records. No decision rests on it. */
export class UserNames {
  private readonly names: LRUCache<string, string, { caller: TokenCaller; workspace: string }>;

  constructor(source: Pick<Source, 'userName'>) {
    this.names = new LRUCache({
      maxSize: MAX_NAMES,
      sizeCalculation: () => 1,
      ttl: NAME_LIFETIME_MS,
      fetchMethod: (_key, _stale, { context, options }) =>
        source.userName(context.caller, context.workspace).catch(() => {
          options.ttl = FAILURE_LIFETIME_MS;
          return UNKNOWN;
        }),
    });
  }

  async of(caller: Caller, workspace: string): Promise<string> {
    // A fetch is rejected only if its entry is evicted meanwhile.
    const name = await this.names
      .fetch(caller.key, { context: { caller, workspace } })
      .catch(() => undefined);
    return name ?? UNKNOWN;
  }

  /** For a caller who is waiting. */
  soon(caller: Caller, workspace: string): Promise<string> {
    return Promise.race([this.of(caller, workspace), setTimeout(PATIENCE_MS, UNKNOWN, { ref: false })]);
  }
}
