// RFC 6455, section 5, with no I/O. A message is passed on as it arrives, and is never held whole.

import { isUtf8 } from 'node:buffer';
import { randomFillSync } from 'node:crypto';

export const OPCODE = { continuation: 0, text: 1, binary: 2, close: 8, ping: 9, pong: 10 } as const;

const FIN = 0x80;
const RESERVED = 0x70;
const MASKED = 0x80;
const MAX_CONTROL_BYTES = 125;
const MAX_HEADER_BYTES = 14;
const PROTOCOL_ERROR = 1002;
const NO_CODE = 1005;
const NOT_TEXT = 1007;
const TOO_LARGE = 1009;

/** Where a piece lies in its message. */
export interface Piece {
  readonly isBinary: boolean;
  readonly isFirst: boolean;
  readonly isLast: boolean;
}

export interface FrameListener {
  /** A frame of any kind has begun. */
  onFrame?(): void;
  /** The bytes are only lent. Only a message's last piece can be empty. */
  onPiece(bytes: Buffer, piece: Piece): void;
  onControl(opcode: number, payload: Buffer): void;
}

/** Frames that break the protocol, and the close code that says so. */
export class FrameError extends Error {
  constructor(
    readonly code: number,
    message: string,
  ) {
    super(message);
  }
}

/** A client masks what it sends, and a server does not. */
export type Role = 'client' | 'server';

/** The header of a frame that is a whole message, less any masking key. */
export function frameHeader(opcode: number, length: number): Buffer {
  const size =
    length <= MAX_CONTROL_BYTES
      ? [length]
      : length <= 0xffff
        ? [126, length >> 8, length]
        : [127, 0, 0, 0, 0, length >> 24, length >> 16, length >> 8, length];
  return Buffer.from([FIN | opcode, ...size]);
}

/** A client's frame, with a key of its own (section 5.3). A mesh's proxy may stand between the gateway and an agent. */
export function maskedFrame(opcode: number, payload: Buffer, channel?: number): Buffer {
  const prefix = channel === undefined ? [] : [channel];
  const header = frameHeader(opcode, prefix.length + payload.length);
  const frame = Buffer.concat([header, Buffer.of(0, 0, 0, 0, ...prefix), payload]);
  (frame[1] as number) |= MASKED;
  randomFillSync(frame, header.length, 4);
  applyMask(frame.subarray(header.length + 4), frame.subarray(header.length), 0);
  return frame;
}

/** The code in a close frame (sections 5.5.1 and 7.4). Throws a FrameError. */
export function closeCodeIn(payload: Buffer): number {
  if (payload.length === 0) return NO_CODE;
  const code = payload.length === 1 ? 0 : payload.readUInt16BE();
  const isAssigned = (code >= 1000 && code <= 1003) || (code >= 1007 && code <= 1014);
  if (!isAssigned && (code < 3000 || code > 4999))
    throw new FrameError(PROTOCOL_ERROR, 'a close frame has a code that may not be sent');
  if (!isUtf8(payload.subarray(2))) throw new FrameError(NOT_TEXT, "a close frame's reason is not UTF-8");
  return code;
}

/** Section 8.1, for messages that come in pieces. */
export class TextChecker {
  private readonly decoder = new TextDecoder('utf-8', { fatal: true });

  /** Throws a FrameError. */
  check(bytes: Buffer, { isLast }: Piece): void {
    try {
      this.decoder.decode(bytes, { stream: !isLast });
    } catch {
      throw new FrameError(NOT_TEXT, 'a text message is not UTF-8');
    }
  }
}

/** Finds the frames in a stream (section 5.2). It changes no byte and refuses nothing. */
export abstract class FrameParser {
  /** The header of the frame that is under way. `mask` is zeros if it has none. */
  protected readonly frame = { isFinal: false, reserved: 0, opcode: 0, isMasked: false, length: 0 };
  protected readonly mask = Buffer.alloc(4);
  private readonly header = Buffer.alloc(MAX_HEADER_BYTES);
  private headerBytes = 0;
  /** In the payload. Undefined while a header is being read. */
  private position: number | undefined;

  push(chunk: Buffer): void {
    const { frame } = this;
    for (let offset = 0; offset < chunk.length || this.position === frame.length; ) {
      const { position } = this;
      if (position === undefined) {
        this.readHeader(chunk[offset++] as number);
      } else {
        const count = Math.min(frame.length - position, chunk.length - offset);
        this.position = position + count < frame.length ? position + count : undefined;
        this.onPayload(chunk, offset, count, position);
        offset += count;
      }
    }
  }

  protected abstract onHeader(): void;
  /** `count` bytes of the chunk, still masked, from `position` in the payload. None, if the payload is empty. */
  protected abstract onPayload(chunk: Buffer, offset: number, count: number, position: number): void;

  private readHeader(byte: number): void {
    const { header, frame } = this;
    header[this.headerBytes++] = byte;
    const first = header[0] as number;
    const short = (header[1] as number) & ~MASKED;
    const isMasked = short !== header[1];
    const maskAt = short === 127 ? 10 : short === 126 ? 4 : 2;
    if (this.headerBytes < maskAt + (isMasked ? 4 : 0)) return;
    frame.isFinal = (first & FIN) !== 0;
    frame.reserved = first & RESERVED;
    frame.opcode = first & 0x0f;
    frame.isMasked = isMasked;
    frame.length =
      short < 126 ? short : short === 126 ? header.readUInt16BE(2) : Number(header.readBigUInt64BE(2));
    this.mask.writeInt32BE(isMasked ? header.readInt32BE(maskAt) : 0);
    this.headerBytes = this.position = 0;
    this.onHeader();
  }
}

/** Reads the frames that are sent to `role`, and unmasks them in place. After a FrameError it must not be used. */
export class FrameReader extends FrameParser {
  private control: Buffer | undefined;
  /** The message that is under way, if any. */
  private message: { isBinary: boolean; isFirst: boolean; bytes: number } | undefined;

  constructor(
    private readonly listener: FrameListener,
    private readonly maxMessageBytes: number,
    private readonly role: Role = 'server',
  ) {
    super();
  }

  protected onHeader(): void {
    const { isFinal, reserved, opcode, isMasked, length } = this.frame;
    if (isMasked !== (this.role === 'server'))
      throw new FrameError(PROTOCOL_ERROR, 'a frame is not masked as it must be');
    if (reserved || (opcode & 0x07) > OPCODE.binary)
      throw new FrameError(PROTOCOL_ERROR, 'a frame has a reserved bit or opcode');

    if (opcode >= OPCODE.close) {
      if (!isFinal || length > MAX_CONTROL_BYTES)
        throw new FrameError(PROTOCOL_ERROR, 'a control frame is split or too long');
      this.control = Buffer.allocUnsafe(length);
    } else {
      if ((opcode === OPCODE.continuation) !== (this.message !== undefined))
        throw new FrameError(PROTOCOL_ERROR, "a message's frames are out of order");
      this.message ??= { isBinary: opcode === OPCODE.binary, isFirst: true, bytes: 0 };
      this.message.bytes += length;
      if (this.message.bytes > this.maxMessageBytes)
        throw new FrameError(TOO_LARGE, 'a message is too large');
    }
    this.listener.onFrame?.();
  }

  protected onPayload(chunk: Buffer, offset: number, count: number, position: number): void {
    const { frame, control, message } = this;
    const payload = chunk.subarray(offset, offset + count);
    const endsFrame = position + count === frame.length;
    if (frame.isMasked) applyMask(payload, this.mask, position);
    if (control) payload.copy(control, position);
    if (control && endsFrame) {
      this.control = undefined;
      this.listener.onControl(frame.opcode, control);
    } else if (!control && message) {
      const { isBinary, isFirst } = message;
      const isLast = endsFrame && frame.isFinal;
      if (count === 0 && !isLast) return;
      message.isFirst = false;
      if (isLast) this.message = undefined;
      this.listener.onPiece(payload, { isBinary, isFirst, isLast });
    }
  }
}

const maskBytes = new Uint8Array(4);
const maskWord = new Int32Array(maskBytes.buffer);

/** The key is the first four bytes of `mask`. Long payloads are done four bytes at a time, from the first aligned one. */
function applyMask(payload: Buffer, mask: Buffer, offset: number): void {
  const keyAt = (index: number): number => mask[(offset + index) & 3] as number;
  const start = payload.length < 64 ? payload.length : -payload.byteOffset & 3;
  const wordCount = (payload.length - start) >> 2;
  for (let index = 0; index < start; index++) (payload[index] as number) ^= keyAt(index);
  if (wordCount === 0) return;
  for (let index = 0; index < 4; index++) maskBytes[index] = keyAt(start + index);
  const key = maskWord[0] as number;
  const words = new Int32Array(payload.buffer, payload.byteOffset + start, wordCount);
  for (let index = 0; index < wordCount; index++) (words[index] as number) ^= key;
  for (let index = start + wordCount * 4; index < payload.length; index++)
    (payload[index] as number) ^= keyAt(index);
}
