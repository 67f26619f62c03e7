import { randomBytes } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import type { Address } from '../../contract/address.js';
import { type Identity, sha256, type UserCaller, userCaller } from '../../contract/caller.js';
import type { VerbAddress } from '../../contract/contract.js';
import { Refusal } from '../../contract/refusal.js';
import type { HeaderList } from '../../http/message.js';
import { clock } from '../../support/clock.js';
import type { Issued, Revocable, Revocations, SealingKeys } from '../tokens/index.js';
import { notSignedIn, type PreviewTerms } from './rules.js';
import type { PreviewSettings } from './settings.js';

const COOKIE_NAME = '__Host-sluice-preview';
const COOKIE = /(?:^|;)[ \t]*__Host-sluice-preview=([^;\s]*)/g;
/** What browsers allow a cookie's name and value together. */
const MAX_SESSION_CHARS = 4096 - COOKIE_NAME.length - 1;
const ID_CHARS = 24;
const MAX_OPENED_BYTES = 8 * 1024 * 1024;

/** What a cookie or a ticket holds. Every replica with the keys reads it, so none keeps any state. */
export interface Claims {
  readonly identity: Identity;
  readonly address: Pick<Address, 'workspace' | 'namespace' | 'resource' | 'name'> & VerbAddress;
  readonly terms: PreviewTerms;
  /** By `clock.wallTime()`. What an earlier release sealed has none. */
  readonly issuedAt?: number;
  /** Of a session. It stays when its user signs in again, so that a sign-out ends the sockets of both. */
  readonly id?: string;
}

export interface Ticket extends Claims {
  /** Where the browser goes once it is signed in. */
  readonly path: string;
}

export interface Session extends Claims {
  readonly caller: UserCaller;
}

export interface Cookie extends Session {
  readonly caller: UserCaller & { readonly issued: Issued };
}

/** Tickets, and the cookies that they are exchanged for. */
export class Sessions {
  /** A page sends one cookie many times, and opening it costs more than relaying the request. */
  private readonly opened = new LRUCache<string, Cookie>({ maxSize: MAX_OPENED_BYTES });

  constructor(
    private readonly settings: PreviewSettings,
    private readonly keys: SealingKeys,
    private readonly revocations: Revocations,
  ) {}

  sealTicket(origin: string, ticket: Ticket): string {
    // With room to spare, since another expiry compresses a little differently.
    const sample = this.sealSession(origin, { ...ticket, id: newId() }, ticket.terms.expiresAt);
    const excess = sample.length + 16 - MAX_SESSION_CHARS;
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
    const opened = this.keys.open('ticket', origin, text);
    return opened && (JSON.parse(opened.json) as Ticket);
  }

  /** A link that is not a share link, which is revoked when it is used. */
  revocableOf({ identity, terms, issuedAt = 0, text }: Ticket & { text: string }): Revocable {
    const list = this.revocations.listOf(userCaller(identity));
    return { list, id: idOf(text), issuedAt, expiresAt: terms.expiresAt };
  }

  /** The `Set-Cookie` that begins a session, or goes on with the one of that id. */
  async begin(origin: string, ticket: Ticket, id = newId()): Promise<string> {
    const issuedAt = await this.revocations.timeOfIssue(userCaller(ticket.identity), linkOf(ticket));
    const now = clock.wallTime();
    const { isShared, expiresAt: linkEndsAt } = ticket.terms;
    // Whoever has a share link could open it again, so a shorter session would only interrupt them.
    const expiresAt = isShared ? linkEndsAt : now + this.settings.sessionSeconds * 1000;
    const session = this.sealSession(origin, { ...ticket, issuedAt, id }, expiresAt);
    return this.cookie(session, Math.ceil((expiresAt - now) / 1000));
  }

  /** Ends it on every replica, with any later cookie of the same id. */
  async revoke({ terms, caller: { issued } }: Cookie): Promise<void> {
    const latest = terms.isShared ? 0 : clock.wallTime() + this.settings.sessionSeconds * 1000;
    await this.revocations.revoke({ ...issued, expiresAt: Math.max(issued.expiresAt, latest) });
  }

  /** The `Set-Cookie` that ends one. */
  end(): string {
    return this.cookie('', 0);
  }

  /** The session that a request carries, unless it has expired. Whether it is revoked is a later step. */
  find(origin: string, headers: HeaderList): Cookie | undefined {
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

  private openSession(origin: string, text: string): Cookie | undefined {
    const key = `${origin} ${text}`;
    const known = this.opened.get(key);
    if (known && this.keys.has(known.caller.issued.keyId)) return known;
    const { json, keyId } = this.keys.open('session', origin, text) ?? {};
    if (!json || !keyId) return undefined;
    const claims = JSON.parse(json) as Claims;
    const { identity, terms, id = idOf(text), issuedAt = 0 } = claims;
    const user = userCaller(identity);
    const issued = {
      list: this.revocations.listOf(user, terms.isShared),
      link: linkOf(claims),
      id,
      issuedAt,
      expiresAt: terms.expiresAt,
      keyId,
      whenRevoked: notSignedIn().message,
    };
    const session = { ...claims, caller: { ...user, issued } };
    // A copy, or the key would keep the request's whole head alive.
    this.opened.set(structuredClone(key), session, { size: key.length + 4 * json.length });
    return session;
  }

  private sealSession(origin: string, claims: Claims, expiresAt: number): string {
    const { identity, address, terms, issuedAt, id } = claims;
    return this.keys.seal('session', origin, {
      identity,
      address,
      terms: { ...terms, expiresAt },
      issuedAt,
      id,
    });
  }

  private cookie(value: string, maxAgeSeconds: number): string {
    const sameSite = this.settings.frameAncestors.length > 0 ? 'None; Partitioned' : 'Lax';
    // Priority makes it the last to go when an app sets more cookies than the browser keeps.
    return `${COOKIE_NAME}=${value}; Path=/; Max-Age=${maxAgeSeconds}; Secure; HttpOnly; SameSite=${sameSite}; Priority=High`;
  }
}

/** The same for a share link and for all its sessions, since they end together. */
function linkOf({ address, terms }: Claims): string | undefined {
  return terms.isShared ? idOf(JSON.stringify([address, terms.expiresAt])) : undefined;
}

function idOf(text: string): string {
  return sha256(text).slice(0, ID_CHARS);
}

function newId(): string {
  return randomBytes(ID_CHARS / 2).toString('hex');
}
