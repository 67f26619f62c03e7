import { METHODS } from 'node:http';
import {
  HeaderList,
  hasUpgradeOption,
  keepsAlive,
  type RawHeaders,
  RequestError,
  type RequestHead,
  type ResponseHead,
  type Version,
} from '../message.js';
import { FIELD_LINE, FIELD_VALUE, ParseError, TOKEN } from './syntax.js';

// RFC 9112, with only the leniencies that it requires: no folded lines, no bare LF, one framing only.

const FIELD_LINES = `(?:${FIELD_LINE}\\r\\n)*$`;
const REQUEST = new RegExp(`^${TOKEN} [!-~]+ HTTP/1\\.\\d\\r\\n${FIELD_LINES}`);
const RESPONSE = new RegExp(`^HTTP/1\\.\\d [1-9]\\d\\d(?: ${FIELD_VALUE})?\\r\\n${FIELD_LINES}`);
const SPACE_BEFORE_COLON = new RegExp(`(\\r\\n${TOKEN})[ \\t]+:`, 'g');
const ENDS_IN_CHUNKED = /,[ \t]*chunked$/;
const LENGTH = /^\d{1,15}$/;
const ABSOLUTE_FORM = /^https?:\/\/([^/?#]*)(.*)$/is;
/** RFC 3986, section 3.2.2, and a port. */
export const HOST = /^(?:\[[0-9A-Za-z:.%]+\]|[-\w.~%!$&'()*+,;=]*)(?::\d*)?$/;
/** Inside these, a caller could ask for any path. Clients offer them unasked, and expect them to be ignored. */
const HTTP_IN_ANOTHER_FORM = /^(?:h2c?|(?:tls|http)(?:\/.*)?)$/i;
/** Each line costs memory beyond its bytes. */
export const FIELD_COST_BYTES = 80;
export const MAX_FIELDS = 1000;
const KNOWN_METHODS = new Map(METHODS.map((method) => [method, method]));

export interface ResponseLines extends ResponseHead {
  readonly version: Version;
  readonly isChunked: boolean;
  readonly size: number;
}

/** `text` is from a HeadReader. Throws a ParseError or a RequestError. */
export function parseRequest(text: string): RequestHead {
  if (!REQUEST.test(text)) throw new ParseError('a line is malformed');
  const methodEnd = text.indexOf(' ');
  const lineEnd = text.indexOf('\r', methodEnd);
  const method = methodNamed(text.slice(0, methodEnd));
  let target = text.slice(methodEnd + 1, lineEnd - ' HTTP/1.1'.length);
  const version = versionOf(text[lineEnd - 1]);
  const headers = fieldsOf(text, lineEnd + 2);
  const length = lengthOf(headers);
  const bodyLength = isChunked(headers, length, version === '1.1') ? undefined : (length ?? 0);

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
  const size = sizeOf(text, headers);
  return { method, target, host, version, headers, bodyLength, upgrade: offeredProtocols(headers), size };
}

/** `text` is from a HeadReader. Throws a ParseError. */
export function parseResponse(sent: string): ResponseLines {
  const text = RESPONSE.test(sent) ? sent : repairResponse(sent);
  const version = versionOf(text['HTTP/1.'.length]);
  const status = Number(text.slice(9, 12));
  const headers = fieldsOf(text, text.indexOf('\r') + 2);
  const length = lengthOf(headers);
  // Python's http.server says HTTP/1.0 even when its handler sends chunks. That is safe if no answer follows.
  const mayBeChunked = version === '1.1' || !keepsAlive(version, headers);
  return {
    status,
    version,
    headers,
    length,
    isChunked: isChunked(headers, length, mayBeChunked),
    size: sizeOf(text, headers),
  };
}

export function methodNamed(name: string): string {
  const method = KNOWN_METHODS.get(name);
  if (method === undefined) throw new ParseError('the method is unknown', 501);
  return method;
}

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

/** Section 5.1: a space before a colon is refused in a request, and removed from an answer. */
function repairResponse(sent: string): string {
  const text = sent.replace(SPACE_BEFORE_COLON, '$1:');
  if (!RESPONSE.test(text)) throw new ParseError('a line is malformed');
  return text;
}

/** RFC 9110, section 2.5: a later minor version is read as the latest that is known. */
function versionOf(minor: string | undefined): Version {
  return minor === '0' ? '1.0' : '1.1';
}

function sizeOf(text: string, { names }: HeaderList): number {
  return text.length + names.length * FIELD_COST_BYTES;
}

/** The lines have been checked. */
export function fieldsOf(text: string, from: number, maxFields = MAX_FIELDS): HeaderList {
  const raw: RawHeaders = [];
  const names: string[] = [];
  for (let start = from; start < text.length; ) {
    const colon = text.indexOf(':', start);
    const lineEnd = text.indexOf('\r', colon);
    let valueStart = colon + 1;
    let valueEnd = lineEnd;
    // Not trim(), which would also take a byte 0xA0 for a space.
    while (valueStart < valueEnd && text.charCodeAt(valueStart) <= 0x20) valueStart++;
    while (valueEnd > valueStart && text.charCodeAt(valueEnd - 1) <= 0x20) valueEnd--;
    const name = text.slice(start, colon);
    raw.push(name, text.slice(valueStart, valueEnd));
    if (names.push(name.toLowerCase()) > maxFields)
      throw new ParseError(`the head has over ${maxFields} lines`, 431);
    start = lineEnd + 2;
  }
  return new HeaderList(raw, names);
}

export function lengthOf(headers: HeaderList): number | undefined {
  const length = headers.get('content-length');
  if (length === undefined) return undefined;
  if (!LENGTH.test(length)) throw new ParseError('Content-Length must be one number');
  return Number(length);
}

function isChunked(headers: HeaderList, length: number | undefined, mayBeChunked: boolean): boolean {
  const coding = headers.get('transfer-encoding')?.toLowerCase();
  if (coding === undefined) return false;
  if (length !== undefined) throw new ParseError('it has both Content-Length and Transfer-Encoding');
  if (coding === 'chunked' && mayBeChunked) return true;
  // Sections 6.1 and 6.3: a body whose end can be found is well-formed, even in a coding that is not known.
  const isFramed =
    mayBeChunked &&
    ENDS_IN_CHUNKED.test(coding) &&
    coding.indexOf('chunked') === coding.lastIndexOf('chunked');
  throw new ParseError('the only Transfer-Encoding taken is "chunked", on HTTP/1.1', isFramed ? 501 : 400);
}
