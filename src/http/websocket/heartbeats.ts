import { OPCODE } from './frames.js';

/** The longest message that can be a heartbeat. It is also the longest whose length fits a frame's second byte. */
const MAX_HEARTBEAT_BYTES = 125;
const MAX_HEADER_BYTES = 14;
const FIN = 0x80;
const MASKED = 0x80;

/**
 * Tells a client's messages from its heartbeats: control frames, and a small message that repeats the one before.
 * Unlike `FrameReader`, it changes no byte and refuses nothing, since the frames belong to the app.
 */
export class HeartbeatFilter {
  private readonly header = Buffer.alloc(MAX_HEADER_BYTES);
  private headerBytes = 0;
  /** Of the payload. Undefined while a header is being read. */
  private remaining: number | undefined;
  private kind: 'control' | 'small' | 'other' = 'other';
  /** The last small message, which the next one overwrites byte by byte as it is compared. */
  private readonly last = Buffer.alloc(MAX_HEARTBEAT_BYTES);
  private lastLength = -1;

  /** Whether the chunk holds anything but heartbeats. Give it every chunk, in order. */
  hasActivity(chunk: Buffer): boolean {
    let isNews = false;
    for (let offset = 0; offset < chunk.length; ) {
      if (this.remaining === undefined) {
        this.header[this.headerBytes++] = chunk[offset++] as number;
        if (this.headerBytes >= 2 && this.headerBytes === this.headerLength())
          isNews = this.beginFrame() || isNews;
      } else {
        const count = Math.min(this.remaining, chunk.length - offset);
        isNews = this.readPayload(chunk, offset, count, this.remaining) || isNews;
        offset += count;
        this.remaining -= count;
      }
      if (this.remaining === 0) [this.remaining, this.headerBytes] = [undefined, 0];
    }
    return isNews;
  }

  private headerLength(): number {
    const second = this.header[1] as number;
    const short = second & ~MASKED;
    return 2 + (short === 127 ? 8 : short === 126 ? 2 : 0) + (second & MASKED ? 4 : 0);
  }

  private beginFrame(): boolean {
    const { header, lastLength } = this;
    const first = header[0] as number;
    const opcode = first & 0x0f;
    const short = (header[1] as number) & ~MASKED;
    const length =
      short < 126 ? short : short === 126 ? header.readUInt16BE(2) : Number(header.readBigUInt64BE(2));
    const isWhole = (first & FIN) !== 0 && opcode !== OPCODE.continuation;
    this.remaining = length;
    this.kind =
      opcode >= OPCODE.close ? 'control' : isWhole && length <= MAX_HEARTBEAT_BYTES ? 'small' : 'other';
    if (this.kind === 'control') return false;
    this.lastLength = this.kind === 'small' ? length : -1;
    return this.kind === 'other' || length !== lastLength;
  }

  private readPayload(chunk: Buffer, offset: number, count: number, remaining: number): boolean {
    if (this.kind !== 'small') return this.kind === 'other';
    const { header, last } = this;
    const isMasked = ((header[1] as number) & MASKED) !== 0;
    let differs = false;
    for (let index = 0, at = this.lastLength - remaining; index < count; index++, at++) {
      const byte =
        (chunk[offset + index] as number) ^
        (isMasked ? (header[this.headerBytes - 4 + (at & 3)] as number) : 0);
      differs ||= last[at] !== byte;
      last[at] = byte;
    }
    return differs;
  }
}
