// RFC 9113. node:http2 reads and checks the frames. This file has the little that it leaves undone.

import { HEAD_COST } from '../connection.js';

/** The start of a client's preface, as a HeadReader gives it. */
export const PREFACE_LINE = 'PRI * HTTP/2.0\r\n';
/** What follows that line and the blank one. */
export const PREFACE_REST_BYTES = 'SM\r\n\r\n'.length;

const HEADER_BYTES = 9;
const [DATA, HEADERS, RST_STREAM, SETTINGS, GOAWAY, WINDOW_UPDATE, CONTINUATION] = [0, 1, 3, 4, 7, 8, 9];
const [ACK, END_HEADERS] = [0x1, 0x4];

/** Asks for no more streams, but refuses none that is on its way (section 6.8). node:http2 cannot send it. */
export const SHUTDOWN_NOTICE = connectionFrame(GOAWAY, 2 ** 31 - 1, 0);

export function windowUpdate(bytes: number): Buffer {
  return connectionFrame(WINDOW_UPDATE, bytes);
}

function connectionFrame(type: number, ...words: number[]): Buffer {
  const frame = Buffer.alloc(HEADER_BYTES + 4 * words.length);
  frame.set([4 * words.length, type], 2);
  for (const [index, word] of words.entries()) frame.writeUInt32BE(word, HEADER_BYTES + 4 * index);
  return frame;
}

// Costs, in bytes of a connection's turn.
const FRAME_COST = 2048;
const HEAD_FRAME_COST = 16 * 1024;
/** The limit on a head's size holds only once the peer has agreed to it, and one byte can stand for 4 KiB. */
const UNLIMITED_HEAD_BYTE_COST = 1024;
const MAX_COST_AT_ONCE = 64 * 1024;

const MAX_BYTES_AT_ONCE = 64 * 1024;
const PASSED = Buffer.allocUnsafeSlow(MAX_BYTES_AT_ONCE + HEADER_BYTES);

/**
 * Finds where a peer's frames begin, however they are cut into chunks, and counts the work that they will be.
 *
 * It drops the data of streams that have closed. That is on its way after any reset, and Node 24 ends a connection
 * for enough of it, with the calls of all who share it. It does no I/O.
 */
export class FrameFilter {
  // Of what the last `push` has read.
  cost = 0;
  heads = 0;
  resets = 0;
  droppedBytes = 0;
  /** Of a head whose last frame has not all come. */
  partialHeadBytes = 0;
  private passedBytes = 0;
  private readonly header = Buffer.alloc(HEADER_BYTES);
  private headerBytes = 0;
  private isDropping = false;
  private isMidHead = false;
  private hasAgreedToSettings = false;

  /** `payloadBytes` come before the first frame. */
  constructor(
    private payloadBytes: number,
    private readonly hasClosed: (streamId: number) => boolean,
  ) {}

  /** Gives the offset that it has read up to, which is short of the chunk's end once that has cost enough. */
  push(chunk: Buffer, from: number): number {
    const end = Math.min(chunk.length, from + MAX_BYTES_AT_ONCE);
    let offset = from;
    this.cost = this.heads = this.resets = this.droppedBytes = this.passedBytes = 0;
    while (offset < end && (this.payloadBytes > 0 || this.cost < MAX_COST_AT_ONCE)) {
      if (this.payloadBytes > 0) {
        const length = Math.min(this.payloadBytes, end - offset);
        if (!this.isDropping)
          this.passedBytes += chunk.copy(PASSED, this.passedBytes, offset, offset + length);
        this.payloadBytes -= length;
        offset += length;
      } else {
        this.header[this.headerBytes++] = chunk[offset++] as number;
        if (this.headerBytes === HEADER_BYTES) this.onHeader();
      }
      if (this.payloadBytes === 0 && !this.isMidHead) this.partialHeadBytes = 0;
    }
    return offset;
  }

  /** What that `push` has let through. Call it at once. */
  take(): Buffer {
    return Buffer.from(PASSED.subarray(0, this.passedBytes));
  }

  private onHeader(): void {
    const { header } = this;
    const [length, type, flags] = [header.readUIntBE(0, 3), header[3], header[4] as number];
    this.headerBytes = 0;
    this.payloadBytes = length;
    this.cost += FRAME_COST;
    this.isDropping = type === DATA && !this.isMidHead && this.hasClosed(header.readUInt32BE(5));
    if (this.isDropping) this.droppedBytes += length;
    else this.passedBytes += header.copy(PASSED, this.passedBytes);
    if (type === RST_STREAM) this.resets++;
    if (type === SETTINGS && flags & ACK) this.hasAgreedToSettings = true;
    if (type !== HEADERS && type !== CONTINUATION) return;
    this.heads++;
    this.isMidHead = (flags & END_HEADERS) === 0;
    this.partialHeadBytes += length;
    this.cost += HEAD_FRAME_COST + length * (this.hasAgreedToSettings ? HEAD_COST : UNLIMITED_HEAD_BYTE_COST);
  }
}
