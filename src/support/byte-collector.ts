import type { Meter } from './meter.js';

/** Gathers chunks in one buffer, so that memory follows their bytes and not their number. */
export class ByteCollector {
  length = 0;
  private buffer = Buffer.alloc(0);

  constructor(private readonly meter?: Meter) {}

  get capacity(): number {
    return this.buffer.length;
  }

  /** Makes room for `size` bytes at once, which saves the copies of growing to it. */
  reserve(size: number): void {
    const growth = size - this.buffer.length;
    if (growth <= 0) return;
    const larger = Buffer.allocUnsafeSlow(size);
    this.buffer.copy(larger, 0, 0, this.length);
    this.buffer = larger;
    this.meter?.onBuffered(growth);
  }

  append(chunk: Buffer): void {
    const needed = this.length + chunk.length;
    const growth = needed > this.buffer.length ? 2 ** Math.ceil(Math.log2(needed)) - this.buffer.length : 0;
    if (growth > 0) this.buffer = Buffer.concat([this.buffer], this.buffer.length + growth);
    this.length += chunk.copy(this.buffer, this.length);
    // Last, because the meter may end the call, which takes the bytes.
    if (growth > 0) this.meter?.onBuffered(growth);
  }

  bytes(): Buffer {
    return this.buffer.subarray(0, this.length);
  }

  /** Gives what was gathered, and starts again empty. */
  take(): Buffer {
    const { buffer, length } = this;
    this.buffer = Buffer.alloc(0);
    this.length = 0;
    if (buffer.length > 0) this.meter?.onBuffered(-buffer.length);
    return buffer.subarray(0, length);
  }
}
