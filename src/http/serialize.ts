import { STATUS_CODES } from 'node:http';
import { clock } from '../support/clock.js';
import type { RawHeaders } from './message.js';
import { FIELD_LINE } from './parser/syntax.js';
import type { WriteBuffer } from './write-buffer.js';

// Heads are always written afresh, and checked as they are: no caller's or workload's framing is passed on.

const FIELD_LINES = new RegExp(`^(?:${FIELD_LINE}\\r\\n)*$`);
const TARGET = /^\/[!-~]*$/;

export function requestLine(method: string, target: string): string {
  if (!TARGET.test(target)) throw new Error('the target cannot stand in a request line');
  return `${method} ${target} HTTP/1.1\r\n`;
}

export function statusLine(status: number): string {
  return `HTTP/1.1 ${status} ${STATUS_CODES[status] ?? 'unknown'}\r\n`;
}

export function fieldLines(headers: Readonly<RawHeaders>): string {
  let text = '';
  for (let index = 0; index < headers.length; index += 2) {
    const name = headers[index] as string;
    const value = headers[index + 1] as string;
    // Only these could make one line look like two good ones. The rest is checked in one pass.
    if (name.includes(':') || value.includes('\n')) throw unwritable();
    text += `${name}: ${value}\r\n`;
  }
  if (!FIELD_LINES.test(text)) throw unwritable();
  return text;
}

/** It quotes nothing, since a value may be a token. */
function unwritable(): Error {
  return new Error('a header has a character that HTTP does not allow');
}

/** RFC 9110, section 6.6.1: an answer that has no `Date` gets one. */
export function dateLine(headers: Readonly<RawHeaders>): string {
  for (let index = 0; index < headers.length; index += 2) {
    const name = headers[index] as string;
    if (name.length === 4 && name.toLowerCase() === 'date') return '';
  }
  const second = Math.floor(clock.wallTime() / 1000);
  if (second !== latest.second)
    latest = { second, line: `Date: ${new Date(second * 1000).toUTCString()}\r\n` };
  return latest.line;
}

let latest = { second: 0, line: '' };

export function addBody(writeBuffer: WriteBuffer, chunk: Buffer, isChunked: boolean): void {
  // An empty chunk would be the last one.
  if (chunk.length === 0) return;
  if (isChunked) writeBuffer.addText(`${chunk.length.toString(16)}\r\n`);
  writeBuffer.add(chunk);
  if (isChunked) writeBuffer.addText('\r\n');
}

export function lastChunk(trailers: Readonly<RawHeaders> = []): string {
  return `0\r\n${fieldLines(trailers)}\r\n`;
}
