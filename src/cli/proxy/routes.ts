import { isDeepStrictEqual } from 'node:util';
import type { Access } from '../../client/access.js';
import { type InstanceRef, PASSIVE, type RestClient } from '../../client/rest-client.js';
import { clock } from '../../support/clock.js';
import { VerbToken } from './verb-token.js';

/** An app's page can cause refusals as fast as it likes, and each look costs the API server. */
const LOOK_EVERY_MS = 5000;
const INDEX_TIMEOUT_MS = 10_000;

export interface Route {
  readonly access: Access;
  /** The verb's path, and the query that names its component. */
  readonly address: string;
}

/** How one verb is reached just now. It follows the client, whose credential and route may change. */
export class Routes {
  private readonly token: VerbToken;
  private look: Promise<void> | undefined;
  private lookAt = 0;

  constructor(
    private readonly rest: RestClient,
    private readonly ref: InstanceRef,
    private readonly verb: string,
  ) {
    this.token = new VerbToken(rest, ref, verb);
  }

  async current(): Promise<Route> {
    const { access, path: address } = await this.rest.target(this.ref, this.verb);
    const token = await this.token.for(access);
    if (!token) return { access, address };
    return {
      access: { ...access, headers: { ...access.headers, Authorization: `Bearer ${token}` } },
      address,
    };
  }

  /** After a refusal or a failed connection: another credential or address, if there is one. */
  async after(failed: Route): Promise<Route | undefined> {
    if (clock.now() >= this.lookAt) {
      this.lookAt = clock.now() + LOOK_EVERY_MS;
      this.look = this.lookAgain();
    }
    await this.look;
    const next = await this.current();
    const partsOf = ({ access: { url, headers, tls } }: Route): unknown => [url.origin, headers, tls];
    return isDeepStrictEqual(partsOf(next), partsOf(failed)) ? undefined : next;
  }

  /** The client renews a credential, or leaves a closed route, when a call of its own fails. */
  private async lookAgain(): Promise<void> {
    const options = { headers: PASSIVE, timeoutMs: INDEX_TIMEOUT_MS };
    await this.rest.json({ ...this.ref, replica: undefined }, '', options).catch(() => {});
    // It may have been revoked, or be for an earlier object of that name.
    this.token.markStale();
  }
}
