import { LRUCache } from 'lru-cache';
import { type Identity, type TokenCaller, type UserCaller, userCaller } from '../../contract/caller.js';
import type { TokenScope } from '../../contract/token-scope.js';
import { TOKEN_PREFIX } from '../../protocol/tokens.js';
import { clock } from '../../support/clock.js';
import { SealingKeys } from './keys.js';
import { ended, type Revocations } from './revocations/revocations.js';

const MAX_OPENED_BYTES = 3 * 2 ** 20;
const AUDIENCE = 'sluice';
const EXPIRED = 'this Sluice token has expired';

/** What a token holds. Times are in milliseconds since the epoch. */
export interface Claims {
  readonly identity: Identity;
  readonly scope: TokenScope;
  readonly issuedAt: number;
  /** It opens no call from then on. */
  readonly expiresAt: number;
  readonly streamsEndAt: number;
}

interface Opened {
  readonly caller: UserCaller;
  readonly keyId: string;
  readonly expiresAt: number;
}

/** Seals tokens, and turns them into callers. Every replica with the keys can, so none keeps any state. */
export class Tokens {
  /** By hash. Opening one costs more than relaying a request. */
  private readonly opened = new LRUCache<string, Opened>({ maxSize: MAX_OPENED_BYTES });

  constructor(
    private readonly keys: SealingKeys,
    private readonly revocations: Pick<Revocations, 'listOf'>,
  ) {}

  seal(claims: Claims): string {
    return seal(this.keys, claims);
  }

  /** Throws a Refusal. Whether it is revoked is a later step. */
  open(bearer: TokenCaller): UserCaller {
    const known = this.opened.get(bearer.key);
    const { caller, expiresAt } = known && this.keys.has(known.keyId) ? known : this.unseal(bearer);
    if (clock.wallTime() >= expiresAt) throw ended(EXPIRED);
    return caller;
  }

  private unseal({ key, token }: TokenCaller): Opened {
    const { json, keyId } = this.keys.open('bearer', AUDIENCE, token.slice(TOKEN_PREFIX.length)) ?? {};
    if (!json || !keyId)
      throw ended('this Sluice token is damaged, or was not made with a key of this gateway');
    const { identity, scope, issuedAt, expiresAt, streamsEndAt } = JSON.parse(json) as Claims;
    const issued = {
      list: this.revocations.listOf(userCaller(identity)),
      id: scope.id,
      issuedAt,
      expiresAt: streamsEndAt,
      keyId,
      whenRevoked: 'this Sluice token has been revoked',
      whenExpired: scope.object
        ? EXPIRED
        : `${EXPIRED}, and its streams last at most identitySeconds; call again`,
    };
    // A key of its own, so that it shares no decision with its maker or another token.
    const caller = { type: 'user', key: `token-${scope.id}`, identity, scope, issued } as const;
    const opened = { caller, keyId, expiresAt };
    this.opened.set(key, opened, { size: 500 + 3 * json.length });
    return opened;
  }
}

/** It gives whoever gets it nothing, and only a gateway with the same key can tell that it has expired. */
export async function expiredToken(keyFiles: readonly string[]): Promise<string> {
  return seal(await SealingKeys.load('token', keyFiles), {
    identity: { user: 'sluice-check', uid: '', groups: [], extra: {} },
    scope: { id: 'check', workspace: '' },
    issuedAt: 0,
    expiresAt: 0,
    streamsEndAt: 0,
  });
}

function seal(keys: SealingKeys, claims: Claims): string {
  return TOKEN_PREFIX + keys.seal('bearer', AUDIENCE, claims);
}
