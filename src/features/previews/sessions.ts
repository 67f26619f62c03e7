import { LRUCache } from 'lru-cache';
import type { Address } from '../../contract/address.js';
import { type Identity, type UserCaller, userCaller } from '../../contract/caller.js';
import type { VerbAddress } from '../../contract/contract.js';
import { Refusal } from '../../contract/refusal.js';
import type { HeaderList } from '../../http/message.js';
import { clock } from '../../support/clock.js';
import type { PreviewKeys } from './keys.js';
import type { PreviewTerms } from './rules.js';
import type { PreviewSettings } from './settings.js';

const COOKIE_NAME = '__Host-sluice-preview';
const COOKIE = /(?:^|;)[ \t]*__Host-sluice-preview=([^;\s]*)/g;
/** What browsers allow a cookie's name and value together. */
const MAX_SESSION_CHARS = 4096 - COOKIE_NAME.length - 1;
const MAX_OPENED_BYTES = 8 * 1024 * 1024;

/** What a cookie or a ticket holds. Every replica with the keys reads it, so none keeps any state. */
export interface Claims {
  readonly identity: Identity;
  readonly address: Pick<Address, 'workspace' | 'namespace' | 'resource' | 'name'> & VerbAddress;
  readonly terms: PreviewTerms;
}

export interface Ticket extends Claims {
  /** Where the browser goes once it is signed in. */
  readonly path: string;
}

export interface Session extends Claims {
  readonly caller: UserCaller;
}

/** Tickets, and the cookies that they are exchanged for. */
export class Sessions {
  /** A page sends one cookie many times, and opening it costs more than relaying the request. */
  private readonly opened = new LRUCache<string, Session>({ maxSize: MAX_OPENED_BYTES });

  constructor(
    private readonly settings: PreviewSettings,
    private readonly keys: PreviewKeys,
  ) {}

  sealTicket(origin: string, ticket: Ticket): string {
    // With room to spare, since another expiry compresses a little differently.
    const excess = this.sealSession(origin, ticket, ticket.terms.expiresAt).length + 16 - MAX_SESSION_CHARS;
    if (excess > 0) {
      const { groups, extra } = ticket.identity;
      const parts = `${groups.length} groups and ${Object.keys(extra).length} extra fields`;
      const problem = `your identity, with ${parts}, is ${excess} bytes too large for a browser's cookie`;
      throw new Refusal(400, 'limit', problem);
    }
    return this.keys.seal('ticket', origin, ticket);
  }

  /** Also one that has expired. */
  openTicket(origin: string, text: string): Ticket | undefined {
    const json = this.keys.open('ticket', origin, text);
    return json === undefined ? undefined : (JSON.parse(json) as Ticket);
  }

  /** The `Set-Cookie` that begins a session. */
  begin(origin: string, ticket: Ticket): string {
    const now = clock.wallTime();
    const { isShared, expiresAt: linkEndsAt } = ticket.terms;
    // Whoever has a share link could open it again, so a shorter session would only interrupt them.
    const expiresAt = isShared ? linkEndsAt : now + this.settings.sessionSeconds * 1000;
    return this.cookie(this.sealSession(origin, ticket, expiresAt), Math.ceil((expiresAt - now) / 1000));
  }

  /** The `Set-Cookie` that ends one. */
  end(): string {
    return this.cookie('', 0);
  }

  /** The live session that a request carries. */
  find(origin: string, headers: HeaderList): Session | undefined {
    // A browser has two at most: one that is partitioned, and one that is not.
    for (const [, text = ''] of [...headers.all('cookie').join(';').matchAll(COOKIE)].slice(0, 2)) {
      const session = this.openSession(origin, text);
      if (session && this.isLive(session)) return session;
    }
    return undefined;
  }

  isLive({ terms }: Claims): boolean {
    return clock.wallTime() < terms.expiresAt && (!terms.isShared || this.settings.maxShareSeconds > 0);
  }

  private openSession(origin: string, text: string): Session | undefined {
    const key = `${this.keys.version} ${origin} ${text}`;
    const known = this.opened.get(key);
    if (known) return known;
    const json = this.keys.open('session', origin, text);
    if (json === undefined) return undefined;
    const claims = JSON.parse(json) as Claims;
    const session = { ...claims, caller: userCaller(claims.identity) };
    // A copy, or the key would keep the request's whole head alive.
    this.opened.set(structuredClone(key), session, { size: key.length + 4 * json.length });
    return session;
  }

  private sealSession(origin: string, { identity, address, terms }: Claims, expiresAt: number): string {
    return this.keys.seal('session', origin, { identity, address, terms: { ...terms, expiresAt } });
  }

  private cookie(value: string, maxAgeSeconds: number): string {
    const sameSite = this.settings.frameAncestors.length > 0 ? 'None; Partitioned' : 'Lax';
    // Priority makes it the last to go when an app sets more cookies than the browser keeps.
    return `${COOKIE_NAME}=${value}; Path=/; Max-Age=${maxAgeSeconds}; Secure; HttpOnly; SameSite=${sameSite}; Priority=High`;
  }
}
