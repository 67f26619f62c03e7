import type { IncomingHttpHeaders } from 'node:http2';
import { headerListOf, sizeOf } from '../http2/fields.js';
import { RequestError, type RequestHead } from '../message.js';
import { MAX_HEAD_BYTES } from '../parser/head-reader.js';
import { FIELD_COST_BYTES, HOST, KNOWN_METHODS, lengthOf, MAX_FIELDS } from '../parser/heads.js';
import { ParseError } from '../parser/syntax.js';

const TARGET = /^(?:\/[!-~]*|\*)$/;

/** What HTTP/1.1's parser would refuse, and node:http2 has not. Throws a ParseError or a RequestError. */
export function requestHeadOf(
  pseudo: IncomingHttpHeaders,
  fields: readonly string[],
  hasBody: boolean,
): RequestHead {
  const size = sizeOf(fields);
  if (size - (fields.length / 2) * FIELD_COST_BYTES > MAX_HEAD_BYTES)
    throw new ParseError('the head is over 64 KiB', 431);
  const method = KNOWN_METHODS.get(pseudo[':method'] ?? '');
  if (method === undefined) throw new ParseError('the method is unknown', 501);
  const target = pseudo[':path'] ?? '';
  if (method !== 'CONNECT' && !TARGET.test(target)) throw new RequestError(400, 'the target must be a path');

  const headers = headerListOf(fields);
  if (headers.names.length > MAX_FIELDS) throw new ParseError(`the head has over ${MAX_FIELDS} lines`, 431);
  const named = headers.get('host');
  const host = pseudo[':authority'] ?? named;
  // RFC 9113, section 8.3.1.
  if (host === undefined || !HOST.test(host) || (named ?? host).toLowerCase() !== host.toLowerCase())
    throw new RequestError(400, ':authority and Host must be one host name or address');
  const bodyLength = hasBody ? lengthOf(headers) : 0;
  return { method, target, host, version: '2', headers, bodyLength, upgrade: undefined, size };
}
