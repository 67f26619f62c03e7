// RFC 9113. node:http2 reads and checks the frames. It has no bound on the work of one turn, so this counts that.

/** The start of a client's preface, as a HeadReader gives it. */
export const PREFACE_LINE = 'PRI * HTTP/2.0\r\n';
/** What follows that line and the blank one. */
export const PREFACE_REST_BYTES = 'SM\r\n\r\n'.length;

const HEADER_BYTES = 9;
const [HEADERS, RST_STREAM, SETTINGS, GOAWAY, CONTINUATION] = [0x1, 0x3, 0x4, 0x7, 0x9];
const [ACK, END_HEADERS] = [0x1, 0x4];

/** Asks for no more streams, but refuses none that is on its way (section 6.8). node:http2 cannot send it. */
export const SHUTDOWN_NOTICE = Buffer.from([
  0,
  0,
  8,
  GOAWAY,
  0,
  0,
  0,
  0,
  0,
  0x7f,
  0xff,
  0xff,
  0xff,
  0,
  0,
  0,
  0,
]);

// Costs, in bytes of a connection's turn.
const FRAME_COST = 2048;
const HEAD_FRAME_COST = 16 * 1024;
const HEAD_BYTE_COST = 32;
/** The limit on a head's size holds only once the peer has agreed to it, and one byte can stand for 4 KiB. */
const UNLIMITED_HEAD_BYTE_COST = 1024;
const MAX_COST_AT_ONCE = 64 * 1024;

/** Finds where a peer's frames begin, however they are cut into chunks. It does no I/O. */
export class FrameCounter {
  /** Of what the last `push` has read. */
  cost = 0;
  heads = 0;
  resets = 0;
  /** Of a head whose last frame has not all come. */
  partialHeadBytes = 0;
  private readonly header = new Uint8Array(HEADER_BYTES);
  private headerBytes = 0;
  private isMidHead = false;
  private hasAgreedToSettings = false;

  /** `payloadBytes` come before the first frame. */
  constructor(private payloadBytes: number) {}

  /** Gives the offset that it has read up to, which is short of the chunk's end once that has cost enough. */
  push(chunk: Buffer, from: number): number {
    let offset = from;
    this.cost = this.heads = this.resets = 0;
    while (offset < chunk.length && (this.payloadBytes > 0 || this.cost < MAX_COST_AT_ONCE)) {
      if (this.payloadBytes > 0) {
        const length = Math.min(this.payloadBytes, chunk.length - offset);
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

  private onHeader(): void {
    const { 0: high = 0, 1: middle = 0, 2: low = 0, 3: type, 4: flags = 0 } = this.header;
    const length = (high << 16) | (middle << 8) | low;
    this.headerBytes = 0;
    this.payloadBytes = length;
    this.cost += FRAME_COST;
    if (type === RST_STREAM) this.resets++;
    if (type === SETTINGS && flags & ACK) this.hasAgreedToSettings = true;
    if (type !== HEADERS && type !== CONTINUATION) return;
    this.heads++;
    this.isMidHead = (flags & END_HEADERS) === 0;
    this.partialHeadBytes += length;
    this.cost +=
      HEAD_FRAME_COST + length * (this.hasAgreedToSettings ? HEAD_BYTE_COST : UNLIMITED_HEAD_BYTE_COST);
  }
}
