import {
  CONTROL_BIT,
  FLAG_FIN,
  FRAME_HEADER_BYTES,
  SpdyError,
  STREAM_ID_MASK,
  TYPE,
  VERSION,
} from './frames.js';
import { HeaderDecoder, type SpdyHeaders } from './header-blocks.js';

/** The least that the specification lets a reader take (section 2.2.1). */
const MAX_CONTROL_BYTES = 8192;
/** What comes before the header block in a SYN_STREAM. */
const SYN_STREAM_BYTES = 10;
const MIN_BYTES: Readonly<Record<number, number>> = {
  [TYPE.synStream]: SYN_STREAM_BYTES,
  [TYPE.rstStream]: 8,
  [TYPE.ping]: 4,
};

export interface SpdyListener {
  /** A frame of any kind has begun. */
  onFrame(): void;
  onStream(id: number, headers: SpdyHeaders): void;
  /** Part of a frame, never empty, and only lent. */
  onData(id: number, bytes: Buffer): void;
  onEnd(id: number): void;
  onReset(id: number): void;
  onPing(id: number): void;
}

/** Reads what a client sends, with no I/O. Data is passed on as it arrives, and only a control frame is held whole. */
export class SpdyReader {
  private readonly header = Buffer.alloc(FRAME_HEADER_BYTES);
  private readonly decoder = new HeaderDecoder();
  private headerBytes = 0;
  /** Of the payload. */
  private remaining = 0;
  private control: Buffer | undefined;
  private lastStreamId = 0;

  constructor(private readonly listener: SpdyListener) {}

  /** Throws a SpdyError, after which it must not be used. */
  push(chunk: Buffer): void {
    for (let offset = 0; offset < chunk.length; ) {
      if (this.headerBytes < FRAME_HEADER_BYTES) {
        this.header[this.headerBytes++] = chunk[offset++] as number;
        if (this.headerBytes < FRAME_HEADER_BYTES) continue;
        this.beginFrame();
      } else {
        const bytes = chunk.subarray(offset, offset + this.remaining);
        if (this.control) bytes.copy(this.control, this.control.length - this.remaining);
        else this.listener.onData(this.header.readUInt32BE(), bytes);
        offset += bytes.length;
        this.remaining -= bytes.length;
      }
      if (this.remaining === 0) this.endFrame();
    }
  }

  private get hasFin(): boolean {
    return (this.header.readUInt8(4) & FLAG_FIN) !== 0;
  }

  private beginFrame(): void {
    const { header } = this;
    const first = header.readUInt16BE();
    this.remaining = header.readUIntBE(5, 3);
    this.listener.onFrame();
    if (first & CONTROL_BIT) {
      if (first !== (CONTROL_BIT | VERSION)) throw new SpdyError(`a frame is not of version ${VERSION}`);
      if (this.remaining > MAX_CONTROL_BYTES || this.remaining < (MIN_BYTES[header.readUInt16BE(2)] ?? 0))
        throw new SpdyError('a control frame is too long or too short');
      this.control = Buffer.allocUnsafe(this.remaining);
    } else {
      const id = header.readUInt32BE();
      if (id % 2 === 0 || id > this.lastStreamId)
        throw new SpdyError('data is for a stream that was never opened');
    }
  }

  private endFrame(): void {
    const { control, header } = this;
    this.headerBytes = 0;
    this.control = undefined;
    if (control) this.takeControl(header.readUInt16BE(2), control);
    else if (this.hasFin) this.listener.onEnd(header.readUInt32BE());
  }

  /** Other types are ignored: Kubernetes has no use for settings or windows, and closes the connection after a GOAWAY. */
  private takeControl(type: number, payload: Buffer): void {
    if (type === TYPE.synStream) this.openStream(payload);
    else if (type === TYPE.rstStream) this.listener.onReset(payload.readUInt32BE() & STREAM_ID_MASK);
    else if (type === TYPE.ping) this.listener.onPing(payload.readUInt32BE());
    else if (type === TYPE.synReply || type === TYPE.headers)
      throw new SpdyError('only a SYN_STREAM may have headers');
  }

  private openStream(payload: Buffer): void {
    const id = payload.readUInt32BE() & STREAM_ID_MASK;
    if (id % 2 === 0 || id <= this.lastStreamId)
      throw new SpdyError("a client's stream ids must be odd, and rise");
    this.lastStreamId = id;
    this.listener.onStream(id, this.decoder.decode(payload.subarray(SYN_STREAM_BYTES)));
    if (this.hasFin) this.listener.onEnd(id);
  }
}
