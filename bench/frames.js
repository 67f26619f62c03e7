// WebSocket frames at the least cost to the load's core.
import { clientFrame } from '../test/support/net/frames.js';
import { SMALL_BODY } from './payloads.js';

export const OPCODE = { text: 1, binary: 2, close: 8, ping: 9, pong: 10 };
const FIN = 0x80;
const SMALL = Buffer.from(SMALL_BODY);

export const maskedFrame = (opcode, payload) => clientFrame(FIN | opcode, Buffer.from(payload));
export const MASKED_SMALL_FRAME = maskedFrame(OPCODE.binary, SMALL);
export const SMALL_FRAME = Buffer.concat([
  Buffer.of(FIN | OPCODE.binary, 126, SMALL.length >> 8, SMALL.length),
  SMALL,
]);

/** Calls `onFrame` with itself at the end of each frame. Of a long frame it keeps only the start and the last byte. */
export class FrameReader {
  #bytes = Buffer.alloc(MASKED_SMALL_FRAME.length);
  #seen = 0;
  #headLength = 2;
  #onFrame;
  length = 0;
  lastByte = 0;

  constructor(onFrame) {
    this.#onFrame = onFrame;
  }

  get opcode() {
    return this.#bytes[0] & 0x0f;
  }

  /** Of a short frame, without its mask. */
  get payload() {
    const start = this.#headLength;
    const payload = this.#bytes.subarray(start, start + this.length);
    return this.#bytes[1] < 0x80
      ? payload
      : payload.map((byte, at) => byte ^ this.#bytes[start - 4 + (at & 3)]);
  }

  isSmallMessage() {
    if (this.opcode !== OPCODE.binary || this.length !== SMALL.length) return false;
    // A proxy that ends the WebSocket and opens another masks the message anew.
    return this.#bytes.equals(MASKED_SMALL_FRAME) || this.payload.equals(SMALL);
  }

  read(buffer, start, end) {
    for (let at = start; at < end; ) {
      if (this.#seen < this.#headLength) this.#readHeadByte(buffer[at++]);
      else {
        const count = Math.min(end - at, this.#headLength + this.length - this.#seen);
        if (this.#seen < this.#bytes.length) buffer.copy(this.#bytes, this.#seen, at, at + count);
        this.#seen += count;
        at += count;
        this.lastByte = buffer[at - 1];
      }
      if (this.#seen < this.#headLength + this.length) continue;
      this.#onFrame(this);
      this.#seen = 0;
      this.#headLength = 2;
      this.length = 0;
    }
  }

  #readHeadByte(byte) {
    const bytes = this.#bytes;
    bytes[this.#seen++] = byte;
    const size = bytes[1] & 0x7f;
    if (this.#seen === 2) this.#headLength += (size === 127 ? 8 : size === 126 ? 2 : 0) + (byte >> 7) * 4;
    if (this.#seen < this.#headLength) return;
    this.length = size === 127 ? bytes.readUIntBE(4, 6) : size === 126 ? bytes.readUInt16BE(2) : size;
  }
}
