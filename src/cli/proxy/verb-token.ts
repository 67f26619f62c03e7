import { type Access, sluiceTokenOf } from '../../client/access.js';
import { hasStatus, isTransient } from '../../client/errors.js';
import { isGateway } from '../../client/gateway-check.js';
import type { InstanceRef, RestClient } from '../../client/rest-client.js';
import { createToken } from '../../client/tokens.js';
import type { TokenStatus } from '../../protocol/tokens.js';
import { clock } from '../../support/clock.js';
import { atMost } from '../../support/deadline.js';

/** The highest `identitySeconds`. A gateway tells its own only when it refuses more. */
const MAX_SECONDS = 86_400;
const LONGEST_ALLOWED = / to (\d+) \(identitySeconds\)/;
const MIN_USE_MS = 500;
const MAX_USE_MS = 60_000;
/** How long a call waits for a fresh token, if it has a good one to go on with. */
const RENEWAL_WAIT_MS = 2000;

/**
 * A Sluice token for one verb of one object. Streams end with their token, so each is made as long as the gateway
 * allows, and opens calls only at the start of its life.
 * None is revoked at exit. They are only in memory, and too many revocations would end all of the user's tokens.
 */
export class VerbToken {
  private status: TokenStatus | undefined;
  private seconds = MAX_SECONDS;
  private renewAt = 0;
  private renewal: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly rest: RestClient,
    private readonly ref: InstanceRef,
    private readonly verb: string,
  ) {}

  /** Undefined if none can be had, or if it may not go to that address. */
  async for(access: Access): Promise<string | undefined> {
    if (access.route !== 'direct') return undefined;
    if (clock.wallTime() >= this.renewAt) {
      this.renewAt = Infinity;
      const renewal = this.renew(access);
      this.renewal = this.leftMs() > RENEWAL_WAIT_MS ? atMost(RENEWAL_WAIT_MS, renewal) : renewal;
    }
    await this.renewal;
    return this.status?.token;
  }

  markStale(): void {
    if (this.renewAt !== Infinity) this.renewAt = 0;
  }

  private async renew(access: Access): Promise<void> {
    try {
      this.status = (await this.mayHaveOne(access)) ? await this.create() : undefined;
    } catch (error) {
      // The user's own credential does as well, and gets the refusal that there is to show.
      if (!isTransient(error) || this.leftMs() <= 0) this.status = undefined;
    }
    const useMs = this.status ? this.leftMs() / 10 : MAX_USE_MS;
    this.renewAt = clock.wallTime() + Math.min(Math.max(useMs, MIN_USE_MS), MAX_USE_MS);
  }

  /** A Sluice token cannot make another. And `--server` may name an API server, which must never get one. */
  private async mayHaveOne(access: Access): Promise<boolean> {
    if (await this.rest.asCaller(this.ref, async (own) => sluiceTokenOf(own))) return false;
    return this.status !== undefined || sluiceTokenOf(access) !== undefined || isGateway(access);
  }

  private async create(): Promise<TokenStatus> {
    const { resource, namespace, name } = this.ref;
    const ask = async (): Promise<TokenStatus> => {
      const options = { verbs: [this.verb], expirationSeconds: this.seconds };
      return (await createToken(this.rest, { resource, namespace, name }, options)).status;
    };
    return ask().catch((error: unknown) => {
      const longest = hasStatus(error, 400) && LONGEST_ALLOWED.exec(error.message)?.[1];
      if (!longest) throw error;
      this.seconds = Number(longest);
      return ask();
    });
  }

  private leftMs(): number {
    return this.status ? Date.parse(this.status.expirationTimestamp) - clock.wallTime() : 0;
  }
}
