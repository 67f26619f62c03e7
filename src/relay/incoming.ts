import { IncomingMessage } from 'node:http';
import { Refusal } from '../contract/refusal.js';

const offersUpgrade = Symbol('offersUpgrade');

/** The protocols on offer, less h2c: its streams could name any path, and clients expect it to be ignored. */
export function offeredProtocols(request: IncomingMessage): string {
  const offered = request.headers.upgrade?.split(',').map((protocol) => protocol.trim()) ?? [];
  return offered.filter((protocol) => protocol !== '' && protocol.toLowerCase() !== 'h2c').join(', ');
}

/** Node hands every offer to the `upgrade` listener, body unparsed, unless the request says that it is none. */
export class GatewayRequest extends IncomingMessage {
  declare [offersUpgrade]: boolean;

  get upgrade(): boolean {
    return this[offersUpgrade] && (this.method === 'CONNECT' || offeredProtocols(this) !== '');
  }

  set upgrade(offered: boolean) {
    this[offersUpgrade] = offered;
  }

  /** Node runs every request's stream to its end after the answer. With no body, that is a few ticks for nothing. */
  _dump(): void {
    if (hasBody(this)) (IncomingMessage.prototype as GatewayRequest)._dump.call(this);
  }
}

export function hasBody({ headers }: IncomingMessage): boolean {
  const length = headers['content-length'];
  return headers['transfer-encoding'] !== undefined || (length !== undefined && Number(length) > 0);
}

/** Refuses requests that Node's parser accepts but that could not be passed on with the same meaning. */
export function checkHead(request: IncomingMessage, upgrade: string | undefined): void {
  const { host, expect, 'transfer-encoding': coding } = request.headers;
  if (host === undefined && request.httpVersion === '1.1')
    throw new Refusal(400, 'parse', 'Host is required');
  if (expect !== undefined && expect.toLowerCase() !== '100-continue') {
    throw new Refusal(417, 'parse', 'the only Expect taken is "100-continue"');
  }
  if (request.method === 'CONNECT') throw new Refusal(400, 'parse', 'CONNECT is not served');
  if (coding !== undefined && (coding.toLowerCase() !== 'chunked' || request.httpVersion !== '1.1')) {
    throw new Refusal(400, 'parse', 'the only Transfer-Encoding taken is "chunked", on HTTP/1.1');
  }
  if (upgrade !== undefined && hasBody(request)) {
    throw new Refusal(400, 'parse', 'a request for an upgrade cannot have a body');
  }
}
