import { TLSSocket } from 'node:tls';
import { BEARER_SUBPROTOCOL } from '../contract/caller.js';
import type { Endpoint } from '../contract/endpoints.js';
import type { Exchange } from './exchange.js';

const CONTROL_TOKEN_HEADER = 'x-sandbox-control-token';

// RFC 9110, section 7.6.1. Trailers are not relayed, so they are not announced either.
const HOP_BY_HOP = 'connection|keep-alive|te|trailer|transfer-encoding|upgrade|proxy-.*';
const GATEWAYS_OWN = 'sluice-.*|x-request-id|x-sandbox-control-token';
const IDENTITY = 'authorization|impersonate-.*|x-remote-.*|x-faros-.*|audit-id|forwarded|x-forwarded-.*';
const THIS_HOP = 'host|expect|http2-settings';
// Some frameworks let these replace the method or the path that the contract allowed.
const OVERRIDES = 'x-http-method(?:-override)?|x-method-override|x-original-ur[il]|x-rewrite-url';

const DROPPED_FROM_REQUESTS = anyOf(HOP_BY_HOP, GATEWAYS_OWN, IDENTITY, THIS_HOP, OVERRIDES);
const DROPPED_FROM_RESPONSES = anyOf(HOP_BY_HOP, GATEWAYS_OWN);
// Impersonate-* stays: it needs rights of the caller's own, which the API server checks.
const DROPPED_AT_FRONT_DOOR = anyOf(
  HOP_BY_HOP,
  GATEWAYS_OWN,
  THIS_HOP,
  'authorization|x-remote-.*|audit-id|forwarded|x-forwarded-.*|x-real-ip',
);

export const isDroppedAtFrontDoor = (name: string): boolean => DROPPED_AT_FRONT_DOOR.test(name);

/** `_` counts as `-`, because CGI-style servers cannot tell the two apart. */
function anyOf(...names: string[]): RegExp {
  return new RegExp(`^(?:${names.join('|').replaceAll('-', '[-_]')})$`, 'i');
}

/** The caller's headers that a workload may see, then the gateway's, as a flat list of names and values. */
export function requestHeaders(exchange: Exchange, prefix: string): string[] {
  const { request, socket } = exchange;
  const { rawHeaders } = request;
  const named = namedBy(request.headers.connection);
  const headers: string[] = [];
  for (let index = 0; index < rawHeaders.length; index += 2) {
    const name = rawHeaders[index] as string;
    const value = rawHeaders[index + 1] as string;
    if (DROPPED_FROM_REQUESTS.test(name) || named?.has(name.toLowerCase())) continue;
    if (!is(name, 'sec-websocket-protocol')) {
      headers.push(name, value);
      continue;
    }
    const protocols = withoutBearer(value);
    if (protocols.length > 0) headers.push(name, protocols.join(', '));
  }
  headers.push('x-forwarded-for', socket.remoteAddress ?? '', 'x-forwarded-host', request.headers.host ?? '');
  headers.push('x-forwarded-proto', socket instanceof TLSSocket ? 'https' : 'http');
  headers.push('x-forwarded-prefix', prefix, 'x-request-id', exchange.id);
  return headers;
}

/** Comes after the filtering, so that no caller can remove or replace a credential. */
export function addCredentials(headers: string[], token: string | undefined, endpoint: Endpoint): string[] {
  if (token !== undefined) headers.push(CONTROL_TOKEN_HEADER, token);
  if (endpoint.apiServer) headers.push(...Object.entries(endpoint.apiServer.headers).flat());
  return headers;
}

/** The workload's headers that the caller may see, as a flat list of names and values. */
export function responseHeaders(
  raw: readonly (Buffer | string)[],
  mapLocation: (location: string) => string,
): string[] {
  const headers: string[] = [];
  let connection: string | undefined;
  let length: string | undefined;
  for (let index = 0; index < raw.length; index += 2) {
    const name = latin1(raw[index]);
    const value = latin1(raw[index + 1]);
    if (is(name, 'content-length')) length = value;
    else if (!DROPPED_FROM_RESPONSES.test(name))
      headers.push(name, is(name, 'location') ? mapLocation(value) : value);
    else if (is(name, 'connection')) connection = connection === undefined ? value : `${connection},${value}`;
    else if (is(name, 'transfer-encoding') && !is(value, 'chunked'))
      throw new Error('a transfer coding other than chunked');
  }
  // Last, because Node re-encodes a Content-Disposition that comes after it.
  if (length !== undefined) headers.push('Content-Length', length);
  const named = namedBy(connection);
  return named
    ? headers.filter((_, index) => !named.has(headers[index - (index % 2)]?.toLowerCase() ?? ''))
    : headers;
}

/** One header of a flat list. `name` is in lowercase. */
export function headerIn(headers: readonly (string | Buffer)[], name: string): string | undefined {
  const index = headers.findIndex((entry, index) => index % 2 === 0 && is(entry.toString(), name));
  return index < 0 ? undefined : headers[index + 1]?.toString();
}

function latin1(raw: Buffer | string = ''): string {
  return typeof raw === 'string' ? raw : raw.toString('latin1');
}

function is(name: string, lowercase: string): boolean {
  return name.length === lowercase.length && name.toLowerCase() === lowercase;
}

/** The headers that `Connection` marks as belonging to one hop. */
function namedBy(connection: string | undefined): ReadonlySet<string> | undefined {
  if (connection === undefined || is(connection, 'keep-alive')) return undefined;
  return new Set(connection.split(',').map((name) => name.trim().toLowerCase()));
}

/** The subprotocols on offer, less the one that carries a token. */
export function withoutBearer(protocols: string): string[] {
  const offered = protocols.split(',').map((protocol) => protocol.trim());
  return offered.filter((protocol) => protocol !== '' && !protocol.startsWith(BEARER_SUBPROTOCOL));
}
