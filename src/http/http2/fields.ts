import type { OutgoingHttpHeaders } from 'node:http2';
import { HeaderList, type RawHeaders } from '../message.js';
import { MAX_HEAD_BYTES } from '../parser/head-reader.js';
import { FIELD_COST_BYTES, MAX_FIELDS } from '../parser/heads.js';
import { ParseError } from '../parser/syntax.js';
import { fieldLines } from '../serialize.js';

/** RFC 9113, section 8.2.2. */
const OF_HTTP1 = new Set([
  'connection',
  'upgrade',
  'http2-settings',
  'te',
  'transfer-encoding',
  'keep-alive',
  'proxy-connection',
]);

/** Less the pseudo-headers, and with all cookies in the one line that HTTP/1.1 needs. Throws a ParseError. */
export function headerListOf(fields: readonly string[]): HeaderList {
  // node:http2 has no limit until the peer agrees to one.
  if (sizeOf(fields, 0) > MAX_HEAD_BYTES) throw new ParseError('the headers are over 64 KiB', 431);
  const raw: RawHeaders = [];
  const names: string[] = [];
  for (let index = 0; index < fields.length; index += 2) {
    const name = fields[index] as string;
    const value = fields[index + 1] as string;
    const earlier = name === 'cookie' ? names.indexOf(name) : -1;
    if (earlier >= 0) {
      raw[2 * earlier + 1] += `; ${value}`;
    } else if (name[0] !== ':') {
      raw.push(name, value);
      names.push(name);
    }
  }
  if (names.length > MAX_FIELDS) throw new ParseError(`there are over ${MAX_FIELDS} headers`, 431);
  return new HeaderList(raw, names);
}

/** By default, the memory that keeping them takes. */
export function sizeOf(fields: readonly string[], bytesForEach = FIELD_COST_BYTES): number {
  let size = (fields.length / 2) * bytesForEach;
  for (const text of fields) size += text.length;
  return size;
}

/** Throws if one cannot be written. Lines of one name are joined, since node:http2 refuses to repeat many. */
export function outgoingHeaders(headers: Readonly<RawHeaders>): OutgoingHttpHeaders {
  fieldLines(headers);
  const outgoing: OutgoingHttpHeaders = Object.create(null);
  for (let index = 0; index < headers.length; index += 2) {
    const name = (headers[index] as string).toLowerCase();
    const value = headers[index + 1] as string;
    const earlier = outgoing[name];
    if (OF_HTTP1.has(name)) continue;
    if (earlier === undefined) outgoing[name] = name === 'set-cookie' ? [value] : value;
    else if (Array.isArray(earlier)) earlier.push(value);
    else outgoing[name] = `${earlier}${name === 'cookie' ? ';' : ','} ${value}`;
  }
  return outgoing;
}
