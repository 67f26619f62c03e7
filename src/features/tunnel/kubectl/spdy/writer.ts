import { CONTROL_BIT, FLAG_FIN, TYPE, VERSION } from './frames.js';
import { HeaderEncoder } from './header-blocks.js';

const MAX_DATA_BYTES = 0xff_ffff;

/** Writes what a server sends, with no I/O. Each method gives what `send` gave. */
export class SpdyWriter {
  private readonly encoder = new HeaderEncoder();

  /** `send` is only lent its bytes. */
  constructor(private readonly send: (bytes: Buffer) => boolean) {}

  accept(id: number): boolean {
    return this.control(TYPE.synReply, Buffer.concat([words(id), this.encoder.encode(new Map())]));
  }

  data(id: number, bytes: Buffer): boolean {
    const part = bytes.subarray(0, MAX_DATA_BYTES);
    this.send(words(id, part.length));
    const hasRoom = this.send(part);
    return part.length < bytes.length ? this.data(id, bytes.subarray(part.length)) : hasRoom;
  }

  end(id: number): boolean {
    return this.send(words(id, FLAG_FIN << 24));
  }

  reset(id: number, status: number): boolean {
    return this.control(TYPE.rstStream, words(id, status));
  }

  ping(id: number): boolean {
    return this.control(TYPE.ping, words(id));
  }

  private control(type: number, payload: Buffer): boolean {
    return this.send(
      Buffer.concat([words((CONTROL_BIT | VERSION) * 0x1_0000 + type, payload.length), payload]),
    );
  }
}

function words(...values: number[]): Buffer {
  const bytes = Buffer.allocUnsafe(4 * values.length);
  for (const [index, value] of values.entries()) bytes.writeUInt32BE(value, 4 * index);
  return bytes;
}
