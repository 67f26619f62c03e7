import { ByteCollector } from '../../support/byte-collector.js';
import { CR, LF, ParseError } from './syntax.js';

export const MAX_HEAD_BYTES = 64 * 1024;

/** RFC 9112, section 2.2: some programs end a body with an extra CRLF or two. */
const MAX_EMPTY_LINES = 4;
const TAB = 0x09;
const SPACE = 0x20;

/** Finds where a head ends, however it is cut into chunks. It does no I/O. */
export class HeadReader {
  private partial: ByteCollector | undefined;
  private text = '';

  get isMidHead(): boolean {
    return this.partial !== undefined && skipEmptyLines(this.partial.bytes(), 0) < this.partial.length;
  }

  get heldBytes(): number {
    return this.partial?.capacity ?? 0;
  }

  /** Gives the offset after the head, which `take` then has, or -1 if more is to come. Throws a ParseError. */
  push(chunk: Buffer, offset: number): number {
    if (this.partial) return this.pushMore(this.partial, chunk, offset);
    const start = skipEmptyLines(chunk, offset);
    const end = indexOfBlankLine(chunk, start);
    if (end < 0 || end + 4 - offset > MAX_HEAD_BYTES) {
      this.partial = new ByteCollector();
      return this.pushMore(this.partial, chunk, offset);
    }
    this.text = chunk.toString('latin1', start, end + 2);
    return end + 4;
  }

  /** The head's lines, each with its CRLF, and without the blank one. */
  take(): string {
    const { text } = this;
    this.text = '';
    return text;
  }

  private pushMore(partial: ByteCollector, chunk: Buffer, offset: number): number {
    const known = partial.length;
    partial.append(chunk.subarray(offset, offset + MAX_HEAD_BYTES - known));
    const bytes = partial.bytes();
    const start = skipEmptyLines(bytes, 0);
    const end = indexOfBlankLine(bytes, Math.max(start, known - 3));
    if (end >= 0) {
      this.text = bytes.toString('latin1', start, end + 2);
      this.partial = undefined;
      return offset + end + 4 - known;
    }
    checkSoFar(bytes, known);
    if (bytes.length < MAX_HEAD_BYTES) return -1;
    if (!bytes.includes(LF, start)) throw new ParseError('the first line is over 64 KiB', 414);
    throw new ParseError('the head is over 64 KiB', 431);
  }
}

/** Of CRLF CRLF. For a usual head, this is quicker than the call to `Buffer.indexOf`. */
function indexOfBlankLine(bytes: Buffer, from: number): number {
  for (let last = from + 3; last < bytes.length; ) {
    const byte = bytes[last];
    if (byte === LF && bytes[last - 1] === CR && bytes[last - 2] === LF && bytes[last - 3] === CR)
      return last - 3;
    last += byte === CR ? 1 : byte === LF ? 2 : 4;
  }
  return -1;
}

function skipEmptyLines(bytes: Buffer, from: number): number {
  let start = from;
  while (bytes[start] === CR && bytes[start + 1] === LF && start - from < 2 * MAX_EMPTY_LINES) start += 2;
  return start;
}

/** So that another protocol, or lines that end in a bare LF, are refused at once and not at a timeout. */
function checkSoFar(bytes: Buffer, from: number): void {
  for (let index = from; index < bytes.length; index++) {
    const byte = bytes[index] as number;
    if ((byte === LF) !== (bytes[index - 1] === CR)) throw new ParseError('a line does not end in CRLF');
    if (byte < SPACE && byte !== TAB && byte !== CR && byte !== LF)
      throw new ParseError('the head has a control character');
  }
}
