import { type HeaderList, hasUpgradeOption, RequestError, type RequestHead } from './message.js';
import type { RequestLines } from './parser/heads.js';

const ABSOLUTE_FORM = /^https?:\/\/([^/?#]*)(.*)$/is;
/** RFC 3986, section 3.2.2, and a port. */
const HOST = /^(?:\[[0-9A-Za-z:.%]+\]|[-\w.~%!$&'()*+,;=]*)(?::\d*)?$/;
/** Inside these, a caller could ask for any path. Clients offer them unasked, and expect them to be ignored. */
const HTTP_IN_ANOTHER_FORM = /^(?:h2c?|(?:tls|http)(?:\/.*)?)$/i;

/** The protocols that a request asks to switch to, if any (RFC 9110, section 7.8). */
function offeredProtocols(headers: HeaderList): string | undefined {
  const offer = headers.get('upgrade');
  if (offer === undefined || !hasUpgradeOption(headers)) return undefined;
  const protocols = offer.split(',').map((protocol) => protocol.trim());
  return (
    protocols.filter((protocol) => protocol !== '' && !HTTP_IN_ANOTHER_FORM.test(protocol)).join(', ') ||
    undefined
  );
}

/** What a request's line and headers mean. Throws a RequestError. */
export function requestHead({
  method,
  target: sentTarget,
  version,
  headers,
  bodyLength,
  size,
}: RequestLines): RequestHead {
  let target = sentTarget;
  // Two lines are joined with a space, which no host has (RFC 9112, section 3.2).
  let host = headers.get('host');
  if (host === undefined && version === '1.1') throw new RequestError(400, 'Host is required');
  if (host !== undefined && !HOST.test(host))
    throw new RequestError(400, 'Host must be one host name or address');

  const absolute = target[0] === '/' ? null : ABSOLUTE_FORM.exec(target);
  if (!absolute && target[0] !== '/' && target !== '*' && method !== 'CONNECT')
    throw new RequestError(400, 'the target must be a path or a URL');
  if (absolute) {
    const [, authority = '', rest = ''] = absolute;
    if (authority === '' || !HOST.test(authority)) throw new RequestError(400, "the URL's host is not valid");
    host = authority;
    target = rest[0] === '/' ? rest : `/${rest}`;
  }
  return { method, target, host, version, headers, bodyLength, upgrade: offeredProtocols(headers), size };
}
