import { LRUCache } from 'lru-cache';
import type { Caller, Identity } from '../../contract/caller.js';
import type { Authorizer } from '../../sources/authorizer.js';
import { clock } from '../../support/clock.js';
import { within } from '../../support/deadline.js';

export const UNKNOWN_USER = 'unknown';
const MAX_TOKENS = 100_000;
const RETRY_MS = 5000;
const MAX_WAIT_MS = 500;
const KCP_ORIGINS = ['authentication.kcp.io/cluster-name', 'authentication.kcp.io/scopes'];

interface Known {
  /** The source has taken the token, and has not refused it since. */
  isAccepted: boolean;
  name: Promise<string> | undefined;
  /** When the name may be asked for again. */
  retryAt: number;
  /** Set once the first question has ended. Until one is answered, it is the token's own key. */
  limitKey: string | undefined;
}

/** What is known of each token, for messages, records and limits. Its user never changes, and no call is let in on this. */
export class Identities {
  private readonly tokens = new LRUCache<string, Known>({ maxSize: MAX_TOKENS, sizeCalculation: () => 1 });

  constructor(
    private readonly authorizer: Pick<Authorizer, 'identify'>,
    private readonly isKcp = false,
  ) {}

  isAccepted({ key }: Caller): boolean {
    return this.tokens.get(key)?.isAccepted === true;
  }

  noteAccepted(caller: Caller): void {
    this.entryOf(caller).isAccepted = true;
  }

  /** It makes no entry, so that a flood of bad tokens evicts nothing. */
  noteRefused({ key }: Caller): void {
    const known = this.tokens.peek(key);
    if (known) known.isAccepted = false;
  }

  nameOf(caller: Caller, workspace: string | undefined): Promise<string> {
    if (caller.type === 'user') return Promise.resolve(caller.identity.user);
    const known = this.entryOf(caller);
    if (known.name && clock.now() < known.retryAt) return known.name;
    known.retryAt = Infinity;
    known.name = this.authorizer.identify(caller, workspace).then(
      (identity) => {
        known.limitKey = this.keyOf(identity);
        return identity.user;
      },
      () => {
        known.retryAt = clock.now() + RETRY_MS;
        known.limitKey = caller.key;
        return UNKNOWN_USER;
      },
    );
    return known.name;
  }

  /** For a caller who is waiting. */
  nameSoon(caller: Caller, workspace: string): Promise<string> {
    return within(MAX_WAIT_MS, this.nameOf(caller, workspace), () => UNKNOWN_USER);
  }

  /** Asks no one. */
  rememberedName(caller: Caller): Promise<string> | undefined {
    return caller.type === 'user' ? this.nameOf(caller, undefined) : this.tokens.get(caller.key)?.name;
  }

  /**
   * What all the tokens of the caller's user count under. Undefined until `nameOf` has ended, and for a token
   * that is no longer accepted, which must not use up its user's limits.
   */
  limitKeyOf(caller: Caller): string | undefined {
    if (caller.type === 'user') return this.keyOf(caller.identity);
    const known = this.tokens.get(caller.key);
    return known?.isAccepted ? known.limitKey : undefined;
  }

  forgetNames(): void {
    for (const known of this.tokens.values()) known.name = known.limitKey = undefined;
  }

  private entryOf({ key }: Caller): Known {
    const known = this.tokens.get(key) ?? {
      isAccepted: false,
      name: undefined,
      retryAt: 0,
      limitKey: undefined,
    };
    this.tokens.set(key, known);
    return known;
  }

  /** On kcp, each workspace has service accounts of its own, under the same names. */
  private keyOf({ user, uid, extra }: Identity): string {
    if (!this.isKcp) return `user ${user}`;
    return JSON.stringify([user, uid, ...KCP_ORIGINS.map((key) => extra[key])]);
  }
}
