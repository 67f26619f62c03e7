import { hash, randomBytes } from 'node:crypto';
import { type HeaderList, hasUpgradeOption, type RawHeaders, type RequestHead } from '../message.js';

const VERSION = '13';
const KEY = /^[+/0-9A-Za-z]{22}==$/;
/** RFC 6455, section 1.3. */
const KEY_SUFFIX = '258EAFA5-E914-47DA-95CA-C5AB0DC85B11';

/** For the refusal of a handshake, so that a client of another version can try again (RFC 6455, section 4.4). */
export const VERSION_HEADER = { 'Sec-WebSocket-Version': VERSION };

/** RFC 6455, section 4.2.1. */
export function isWebSocketHandshake({ method, version, headers, upgrade }: RequestHead): boolean {
  return (
    method === 'GET' &&
    version === '1.1' &&
    upgrade?.toLowerCase() === 'websocket' &&
    headers.get('sec-websocket-version') === VERSION &&
    KEY.test(headers.get('sec-websocket-key') ?? '')
  );
}

/** The headers of the 101 that accepts a handshake. `protocol` is the subprotocol that was chosen, if any. */
export function acceptHeaders({ headers }: RequestHead, protocol: string | undefined): RawHeaders {
  const accept = acceptOf(headers.get('sec-websocket-key') ?? '');
  const chosen = protocol === undefined ? [] : ['Sec-WebSocket-Protocol', protocol];
  return ['Upgrade', 'websocket', 'Connection', 'Upgrade', 'Sec-WebSocket-Accept', accept, ...chosen];
}

/** A client's side of one handshake. */
export class Offer {
  private readonly key = randomBytes(16).toString('base64');

  private readonly protocols: readonly string[];

  constructor(...protocols: readonly string[]) {
    this.protocols = protocols;
  }

  /** Less `Connection` and `Upgrade`. */
  get headers(): RawHeaders {
    const offer = ['Sec-WebSocket-Protocol', this.protocols.join(', ')];
    return ['Sec-WebSocket-Version', VERSION, 'Sec-WebSocket-Key', this.key, ...offer];
  }

  /** RFC 6455, section 4.1, for the headers of a 101. */
  isAcceptedBy(headers: HeaderList): boolean {
    return (
      headers.get('upgrade')?.toLowerCase() === 'websocket' &&
      hasUpgradeOption(headers) &&
      headers.get('sec-websocket-accept') === acceptOf(this.key) &&
      !headers.get('sec-websocket-extensions') &&
      this.protocols.includes(this.chosenIn(headers))
    );
  }

  /** A server that names none has taken the first. */
  chosenIn(headers: HeaderList): string {
    return headers.get('sec-websocket-protocol') ?? this.protocols[0] ?? '';
  }
}

function acceptOf(key: string): string {
  return hash('sha1', key + KEY_SUFFIX, 'base64');
}
