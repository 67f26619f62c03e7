import type { HeaderList } from '../message.js';
import { fieldsOf } from './heads.js';
import { CR, FIELD_LINE, LF, ParseError, TOKEN } from './syntax.js';

/** How many pieces of framing one call reads, so that tiny chunks cannot take a whole turn of the event loop. */
const MAX_STEPS = 1024;
/** Another digit would pass what a number holds exactly. */
const MAX_SIZE = 2 ** 48;
/** Leading zeros included. */
const MAX_SIZE_DIGITS = 32;
/** For one chunk's extensions, which are checked and dropped, and for all trailers together. */
const MAX_EXTRA_BYTES = 8 * 1024;
/** Below this, a loop is quicker than a call to copyWithin. */
const SHORT_COPY_BYTES = 16;

const QUOTED = '"(?:[\\t !#-\\[\\]-~\\x80-\\xff]|\\\\[\\t -~\\x80-\\xff])*"';
const BLANKS = '[ \\t]*';
const EXTENSIONS = new RegExp(
  `^(?:${BLANKS};${BLANKS}${TOKEN}(?:${BLANKS}=${BLANKS}(?:${TOKEN}|${QUOTED}))?)*\\r\\n$`,
);
const TRAILER = new RegExp(`^(?!(?:content-length|transfer-encoding):)${FIELD_LINE}\\r\\n$`, 'i');
const STARTS_EXTENSIONS = Buffer.from('; \t');
const NO_BYTES = Buffer.alloc(0);

/** Takes a body out of its framing. It does no I/O. */
export abstract class BodyDecoder {
  abstract readonly isDone: boolean;
  protected data: Buffer = NO_BYTES;
  protected trailerLines = '';

  /** Once it is done. */
  get trailers(): HeaderList | undefined {
    return this.trailerLines === '' ? undefined : fieldsOf(this.trailerLines, 0, Infinity);
  }

  /** Gives the offset that it has read up to, which may be short of the chunk's end. Throws a ParseError. */
  abstract push(chunk: Buffer, offset: number): number;

  /** The body's bytes that the last `push` found. They lie in the chunk that it was given. */
  take(): Buffer {
    const { data } = this;
    this.data = NO_BYTES;
    return data;
  }
}

/** A body of a stated length or, with Infinity, one that ends with its connection. */
export class LengthDecoder extends BodyDecoder {
  constructor(private remaining: number) {
    super();
  }

  get isDone(): boolean {
    return this.remaining === 0;
  }

  push(chunk: Buffer, offset: number): number {
    const end = Math.min(chunk.length, offset + this.remaining);
    this.data = offset === 0 && end === chunk.length ? chunk : chunk.subarray(offset, end);
    this.remaining -= end - offset;
    return end;
  }
}

type State = 'size' | 'extensions' | 'sizeLf' | 'data' | 'dataCr' | 'dataLf' | 'trailer' | 'done';

/** RFC 9112, section 7.1. It moves the data of neighbouring chunks together, in place. */
export class ChunkedDecoder extends BodyDecoder {
  private state: State = 'size';
  /** Of the chunk's data. While its size is being read, the size so far. */
  private remaining = 0;
  private digits = 0;
  private line = '';
  private extraBytes = 0;

  get isDone(): boolean {
    return this.state === 'done';
  }

  push(chunk: Buffer, from: number): number {
    let offset = from;
    let start = 0;
    let end = 0;
    for (let steps = 0; offset < chunk.length && steps < MAX_STEPS && this.state !== 'done'; steps++) {
      if (this.state === 'data') {
        const length = Math.min(this.remaining, chunk.length - offset);
        if (end === 0) start = end = offset;
        else moveDown(chunk, end, offset, length);
        end += length;
        offset += length;
        this.remaining -= length;
        if (this.remaining === 0) this.state = 'dataCr';
      } else if (this.state === 'extensions' || this.state === 'trailer') {
        const before = offset;
        offset = this.readLine(chunk, offset);
        steps += 16 + ((offset - before) >> 2);
      } else {
        this.readFraming(chunk[offset++] as number);
      }
    }
    this.data = end === 0 ? NO_BYTES : chunk.subarray(start, end);
    return offset;
  }

  private readFraming(byte: number): void {
    if (this.state === 'size') {
      this.readSize(byte);
    } else if (byte !== (this.state === 'dataCr' ? CR : LF)) {
      throw new ParseError('a chunk does not end in CRLF');
    } else if (this.state === 'sizeLf') {
      this.beginChunk();
    } else {
      this.state = this.state === 'dataCr' ? 'dataLf' : 'size';
    }
  }

  private readSize(byte: number): void {
    const digit = hexValue(byte);
    if (digit >= 0 && this.digits < MAX_SIZE_DIGITS && this.remaining < MAX_SIZE) {
      this.remaining = this.remaining * 16 + digit;
      this.digits++;
    } else if (this.digits > 0 && byte === CR) {
      this.state = 'sizeLf';
    } else if (this.digits > 0 && STARTS_EXTENSIONS.includes(byte)) {
      this.state = 'extensions';
      this.line = String.fromCharCode(byte);
    } else {
      throw new ParseError("a chunk's size is malformed");
    }
  }

  private beginChunk(): void {
    this.digits = this.extraBytes = 0;
    this.state = this.remaining === 0 ? 'trailer' : 'data';
  }

  private readLine(chunk: Buffer, offset: number): number {
    const end = chunk.indexOf(LF, offset) + 1 || chunk.length;
    this.extraBytes += end - offset;
    if (this.extraBytes > MAX_EXTRA_BYTES)
      throw new ParseError("a chunk's extensions or the trailers are over 8 KiB");
    this.line += chunk.toString('latin1', offset, end);
    if (chunk[end - 1] !== LF) return end;

    const { line } = this;
    this.line = '';
    if (this.state === 'trailer' && line === '\r\n') this.state = 'done';
    else if (!(this.state === 'trailer' ? TRAILER : EXTENSIONS).test(line))
      throw new ParseError("a chunk's extension or a trailer is malformed");
    else if (this.state === 'extensions') this.beginChunk();
    else this.trailerLines += line;
    return end;
  }
}

function hexValue(byte: number): number {
  if (byte >= 0x30 && byte <= 0x39) return byte - 0x30;
  const lowercase = byte | 0x20;
  return lowercase >= 0x61 && lowercase <= 0x66 ? lowercase - 0x57 : -1;
}

function moveDown(chunk: Buffer, to: number, from: number, length: number): void {
  if (length > SHORT_COPY_BYTES) chunk.copyWithin(to, from, from + length);
  else for (let index = 0; index < length; index++) chunk[to + index] = chunk[from + index] as number;
}
