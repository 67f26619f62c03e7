import { PREFACE_LINE } from '../http2/frames.js';
import { RequestError, type RequestHead } from '../message.js';
import { HeadReader } from '../parser/head-reader.js';
import { parseRequest } from '../parser/heads.js';
import { ParseError } from '../parser/syntax.js';

const MAX_PIPELINED = 32;
const MAX_PIPELINED_BYTES = 32 * 1024;
const PROBLEMS = {
  400: 'is not valid HTTP',
  414: 'is too large',
  431: 'is too large',
  501: 'cannot be served',
};

/** It is an error wherever the connection cannot turn to HTTP/2. */
export const PREFACE = new RequestError(400, 'HTTP/2 must begin the connection, and over TLS it needs ALPN');

/** Reads a connection's heads, and queues those that come before their turn. It does no I/O. */
export class RequestQueue {
  private readonly heads = new HeadReader();
  private readonly waiting: (RequestHead | RequestError)[] = [];
  private waitingBytes = 0;

  get isMidHead(): boolean {
    return this.heads.isMidHead;
  }

  /** The memory of the heads that are not being served yet, whole or not. */
  get heldBytes(): number {
    return this.heads.heldBytes + this.waitingBytes;
  }

  get isOverfull(): boolean {
    return this.waiting.length > MAX_PIPELINED;
  }

  /** Whether the bytes that come next are another head, and there is room for it. */
  get wantsMore(): boolean {
    const last = this.waiting.at(-1);
    if (last === undefined) return true;
    if (last instanceof RequestError || this.waitingBytes >= MAX_PIPELINED_BYTES) return false;
    return last.bodyLength === 0 && last.upgrade === undefined;
  }

  /** Reads up to the end of one head, and gives that offset. */
  push(chunk: Buffer, offset: number): number {
    try {
      const end = this.heads.push(chunk, offset);
      if (end < 0) return chunk.length;
      const text = this.heads.take();
      const head = text === PREFACE_LINE ? PREFACE : parseRequest(text);
      if ('size' in head) this.waitingBytes += head.size;
      this.waiting.push(head);
      return end;
    } catch (error) {
      this.waiting.push(asRequestError(error));
      return chunk.length;
    }
  }

  shift(): RequestHead | RequestError | undefined {
    if (this.waiting.length <= 1) this.waitingBytes = 0;
    return this.waiting.shift();
  }
}

/** Any other error is a bug, and is thrown on. */
export function asRequestError(error: unknown): RequestError {
  if (error instanceof RequestError) return error;
  if (!(error instanceof ParseError)) throw error;
  return new RequestError(error.status, `the request ${PROBLEMS[error.status]}: ${error.message}`);
}
