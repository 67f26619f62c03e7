import { LRUCache } from 'lru-cache';
import type { Caller, Identity } from '../contract/caller.js';
import type { Authorizer } from '../sources/authorizer.js';
import { clock } from '../support/clock.js';
import { within } from '../support/deadline.js';

export const UNKNOWN_USER = 'unknown';
const MAX_NAMES = 100_000;
const RETRY_MS = 5000;
const MAX_WAIT_MS = 500;
const KCP_ORIGINS = ['authentication.kcp.io/cluster-name', 'authentication.kcp.io/scopes'];

interface Entry {
  readonly name: Promise<string>;
  retryAt: number;
  /** Set once the first question has ended. Until one is answered, it is the token's own key. */
  limitKey: string | undefined;
}

/** Who a token belongs to, for messages, records and limits. That never changes, and no call is let in on it. */
export class UserNames {
  private readonly entries = new LRUCache<string, Entry>({ maxSize: MAX_NAMES, sizeCalculation: () => 1 });

  constructor(
    private readonly authorizer: Pick<Authorizer, 'identify'>,
    private readonly isKcp = false,
  ) {}

  of(caller: Caller, workspace: string | undefined): Promise<string> {
    if (caller.type === 'user') return Promise.resolve(caller.identity.user);
    const known = this.entries.get(caller.key);
    if (known && clock.now() < known.retryAt) return known.name;
    const name = this.authorizer.identify(caller, workspace).then(
      (identity) => {
        entry.limitKey = this.keyOf(identity);
        return identity.user;
      },
      () => {
        entry.retryAt = clock.now() + RETRY_MS;
        entry.limitKey = caller.key;
        return UNKNOWN_USER;
      },
    );
    const entry: Entry = { name, retryAt: Infinity, limitKey: known?.limitKey };
    this.entries.set(caller.key, entry);
    return name;
  }

  /** For a caller who is waiting. */
  soon(caller: Caller, workspace: string): Promise<string> {
    return within(MAX_WAIT_MS, this.of(caller, workspace), () => UNKNOWN_USER);
  }

  /** Asks no one. */
  remembered(caller: Caller): Promise<string> | undefined {
    return caller.type === 'user' ? this.of(caller, undefined) : this.entries.get(caller.key)?.name;
  }

  /** What all the tokens of the caller's user count under. Undefined until `of` has ended. */
  limitKeyOf(caller: Caller): string | undefined {
    return caller.type === 'user' ? this.keyOf(caller.identity) : this.entries.get(caller.key)?.limitKey;
  }

  clear(): void {
    this.entries.clear();
  }

  /** On kcp, each workspace has service accounts of its own, under the same names. */
  private keyOf({ user, uid, extra }: Identity): string {
    if (!this.isKcp) return `user ${user}`;
    return JSON.stringify([user, uid, ...KCP_ORIGINS.map((key) => extra[key])]);
  }
}
