import { BEARER_SUBPROTOCOL } from '../../contract/caller.js';
import type { HeaderList, RawHeaders } from '../../http/message.js';
import type { Endpoint } from '../confinement/endpoints.js';
import type { Downstream } from './downstream.js';
import type { TrustedProxies } from './forwarded.js';

const CONTROL_TOKEN_HEADER = 'x-sandbox-control-token';

// RFC 9110, section 7.6.1, and framing. Trailers are not always relayed, so they are not announced.
const HOP_BY_HOP = 'connection|keep-alive|te|trailer|transfer-encoding|content-length|upgrade|proxy-.*';
const GATEWAYS_OWN = 'sluice-.*|x-request-id|x-sandbox-control-token';
const IDENTITY = 'authorization|x-remote-.*|audit-id';
// The gateway writes these itself.
const FORWARDED = 'x-forwarded-(?:for|host|proto|prefix)';
// From these, servers and frameworks learn the caller's address or scheme. Only a trusted proxy may send them.
const ORIGIN_CLAIMS = [
  '(?:x-)?(?:original-)?forwarded(?:-.*)?',
  '(?:.*-)?(?:real|client|connecting|originating|proxyuser|user|socket)-?ip(?:v6)?',
  'cf-pseudo-ipv4|x-envoy-(?:external-address|internal)|cloudfront-viewer-address|x-appengine-remote-addr',
  'remote-addr|x-scheme|x-url-scheme|front-end-https',
].join('|');
const THIS_HOP = 'host|expect|http2-settings';
// Some frameworks let these replace the method or the path that the contract allowed.
const OVERRIDES = 'x-http-method(?:-override)?|x-method-override|x-original-ur[il]|x-rewrite-url';

const ALWAYS = [HOP_BY_HOP, GATEWAYS_OWN, IDENTITY, FORWARDED, THIS_HOP];
const NOT_FOR_WORKLOADS = [...ALWAYS, OVERRIDES, 'impersonate-.*|x-faros-.*|x-railgrid-.*'];
const KEPT_FROM_WORKLOADS = anyOf(...NOT_FOR_WORKLOADS, ORIGIN_CLAIMS);
const KEPT_FROM_WORKLOADS_BEHIND_PROXY = anyOf(...NOT_FOR_WORKLOADS);
// Impersonate-* passes: it needs rights of the caller's own, which the API server checks.
const KEPT_FROM_API_SERVER = anyOf(...ALWAYS, ORIGIN_CLAIMS);
const KEPT_FROM_CALLERS = anyOf(HOP_BY_HOP, GATEWAYS_OWN);

/** `_` counts as `-`, because CGI-style servers cannot tell the two apart. */
function anyOf(...names: string[]): RegExp {
  return new RegExp(`^(?:${names.join('|').replaceAll('-', '[-_]')})$`);
}

/** The caller's headers that a workload may see, then the gateway's. `prefix` is the path up to the verb. */
export function headersForWorkload(
  { head, exchange, id }: Downstream,
  prefix: string,
  proxies: TrustedProxies,
): RawHeaders {
  const isTrusted = proxies.includes(exchange.address);
  const dropped = isTrusted ? KEPT_FROM_WORKLOADS_BEHIND_PROXY : KEPT_FROM_WORKLOADS;
  const headers = filter(head.headers, dropped, 'sec-websocket-protocol', offerWithoutBearer);
  proxies.addForwarded(headers, exchange, isTrusted);
  headers.push('x-forwarded-prefix', prefix, 'x-request-id', id);
  return headers;
}

/** The token goes in `Authorization` alone. Left in a subprotocol, the API server would pass it on to a Pod. */
export function headersForApiServer({ head }: Downstream): RawHeaders {
  return filter(head.headers, KEPT_FROM_API_SERVER, 'sec-websocket-protocol', offerWithoutBearer);
}

/** Some servers read trailers as headers, so the same are kept back. */
export function trailersForWorkload(trailers: HeaderList): RawHeaders {
  return filter(trailers, KEPT_FROM_WORKLOADS, 'sec-websocket-protocol', offerWithoutBearer);
}

export function headersForCaller(
  headers: HeaderList,
  mapLocation?: (location: string) => string,
): RawHeaders {
  return filter(headers, KEPT_FROM_CALLERS, 'location', mapLocation);
}

/** Comes after the filtering, so that no caller can remove or replace a credential. */
export function withCredentials(
  headers: RawHeaders,
  token: string | undefined,
  endpoint: Endpoint,
): RawHeaders {
  const all = headers.slice();
  if (token !== undefined) all.push(CONTROL_TOKEN_HEADER, token);
  for (const text of endpoint.credentials) all.push(text);
  return all;
}

/** The subprotocols on offer, less the one that carries a token. */
export function withoutBearer(protocols: string): string[] {
  const offered = protocols.split(',').map((protocol) => protocol.trim());
  return offered.filter((protocol) => protocol !== '' && !protocol.startsWith(BEARER_SUBPROTOCOL));
}

function offerWithoutBearer(offer: string): string {
  return withoutBearer(offer).join(', ');
}

/** Leaves out what is `dropped`, and what `Connection` names. `edit` rewrites one header, or empties it away. */
function filter(
  headers: HeaderList,
  dropped: RegExp,
  edited?: string,
  edit?: (value: string) => string,
): RawHeaders {
  const { names, raw } = headers;
  const named = namedBy(headers.get('connection'));
  const kept: RawHeaders = [];
  for (let index = 0; index < names.length; index++) {
    const name = names[index] as string;
    if (dropped.test(name) || named?.has(name)) continue;
    const value = raw[2 * index + 1] as string;
    const passed = edit && name === edited ? edit(value) : value;
    if (passed !== '' || name !== edited) kept.push(raw[2 * index] as string, passed);
  }
  return kept;
}

function namedBy(connection: string | undefined): ReadonlySet<string> | undefined {
  if (connection === undefined || connection === 'keep-alive') return undefined;
  return new Set(connection.split(',').map((name) => name.trim().toLowerCase()));
}
