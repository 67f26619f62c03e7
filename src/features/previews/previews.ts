import { splitTarget } from '../../contract/address.js';
import { sha256 } from '../../contract/caller.js';
import type { VerbAddress } from '../../contract/contract.js';
import type { ObjectRef } from '../../contract/object-ref.js';
import type { Call } from '../../core/call/call.js';
import type { Downstream } from '../../core/relay/downstream.js';
import type { Transport } from '../../core/transport/transport.js';
import type { RawHeaders, RequestHead } from '../../http/message.js';
import { isolationHeaders } from '../../protocol/browser-headers.js';
import type { Revocations, SealingKeys } from '../tokens/index.js';
import { OPEN_PATH } from './links.js';
import { PAGE_POLICY } from './pages/layout.js';
import { type Session, Sessions, type Ticket } from './sessions.js';
import type { PreviewSettings } from './settings.js';

const PAGE_HEADERS = ['Content-Type', 'text/html; charset=utf-8', 'Content-Security-Policy', PAGE_POLICY];
const PORT_AND_ROOT = /\.?(?::\d*)?$/;

/** A browser's request on a preview's origin. */
interface Visit {
  readonly origin: string;
  readonly session: Session;
}

declare module '../../core/call/call.js' {
  interface Call {
    visit?: Visit;
  }
}

/** In a record with `share`, the user is the link's maker, and the visitor can be anyone. */
export const NOTES = { session: { preview: 'session' }, share: { preview: 'share' } };

/** For code that runs only once a browser is signed in. */
export function visitOf({ visit }: Call): Visit {
  if (!visit) throw new Error('this call has no preview session');
  return visit;
}

/** The origins under `previews.url`: one for each object and verb. */
class PreviewOrigins {
  readonly scheme: string;
  private readonly suffix: string;
  private readonly port: string;

  constructor(pattern: string) {
    const { protocol, hostname, port } = new URL(pattern.replace('*', 'x'));
    this.scheme = protocol.slice(0, -1);
    this.suffix = hostname.slice(1);
    this.port = port && `:${port}`;
  }

  of({ kind, key, name }: ObjectRef, { component, verb }: VerbAddress): string {
    // No "--" is left, so no name can pass for Punycode.
    const readable = name.slice(0, 30).match(/[a-z0-9]+/g) ?? [];
    const hash = sha256(JSON.stringify([kind.group, key, component, verb])).slice(0, 32);
    return `${this.scheme}://${[...readable, hash].join('-')}${this.suffix}${this.port}`;
  }

  /** The origin that a `Host` stands for, if it is under the domain. A proxy in front may have changed the port. */
  ofHost(host: string | undefined): string | undefined {
    const name = host?.toLowerCase().replace(PORT_AND_ROOT, '');
    return name?.endsWith(this.suffix) ? `${this.scheme}://${name}${this.port}` : undefined;
  }
}

/** What the entries and handlers of previews share. It exists only if they are turned on. */
export class Previews {
  readonly origins: PreviewOrigins;
  readonly sessions: Sessions;
  readonly isolation: Readonly<RawHeaders>;

  constructor(
    readonly settings: PreviewSettings,
    keys: SealingKeys,
    readonly revocations: Revocations,
    readonly transport: Transport,
  ) {
    this.origins = new PreviewOrigins(settings.url);
    this.sessions = new Sessions(settings, keys, revocations);
    this.isolation = isolationHeaders(settings);
  }

  /** The ticket in a request for the page that signs in, though it may have expired. */
  ticketIn({ host, target }: RequestHead): (Ticket & { text: string }) | undefined {
    const [path, query] = splitTarget(target);
    const text = path === OPEN_PATH ? new URLSearchParams(query).get('ticket') : null;
    const ticket = text && this.sessions.openTicket(this.origins.ofHost(host) ?? '', text);
    return ticket ? { ...ticket, text } : undefined;
  }

  showPage(call: Downstream, status: number, html: string, headers: RawHeaders = []): void {
    // The app shares the page's origin, and must get no handle on a window whose address holds a ticket.
    const apart = call.head.target.startsWith(OPEN_PATH) ? ['Cross-Origin-Opener-Policy', 'same-origin'] : [];
    this.respond(call, status, [...PAGE_HEADERS, ...apart, ...headers], html);
  }

  /** An answer of the gateway's own. Its address may hold a ticket, which must not become a `Referer`. */
  respond(call: Downstream, status: number, headers: RawHeaders, body = ''): void {
    call.respond(status, [...headers, 'Referrer-Policy', 'no-referrer', ...this.isolation], body);
  }
}
