import type { IncomingHttpHeaders } from 'node:http2';
import { headerListOf } from '../http2/fields.js';
import { RequestError, type RequestHead } from '../message.js';
import { HOST, lengthOf, methodNamed } from '../parser/heads.js';

const TARGET = /^(?:\/[!-~]*|\*)$/;

/** What HTTP/1.1's parser would refuse, and node:http2 has not. Throws a ParseError or a RequestError. */
export function requestHeadOf(
  pseudo: IncomingHttpHeaders,
  fields: readonly string[],
  size: number,
  hasBody: boolean,
): RequestHead {
  const headers = headerListOf(fields);
  const method = methodNamed(pseudo[':method'] ?? '');
  const target = pseudo[':path'] ?? '';
  if (method !== 'CONNECT' && !TARGET.test(target)) throw new RequestError(400, 'the target must be a path');

  const named = headers.get('host');
  const host = pseudo[':authority'] ?? named;
  // RFC 9113, section 8.3.1.
  if (host === undefined || !HOST.test(host) || (named ?? host).toLowerCase() !== host.toLowerCase())
    throw new RequestError(400, ':authority and Host must be one host name or address');
  const bodyLength = hasBody ? lengthOf(headers) : 0;
  return { method, target, host, version: '2', headers, bodyLength, upgrade: undefined, size };
}
