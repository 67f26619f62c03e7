import { returnBlock, takeBlock } from './block-pool.js';

/** All connections read into this, so nothing may keep a chunk of it. */
const SHARED = Buffer.allocUnsafeSlow(32 * 1024);
const BULK_BYTES = 256 * 1024;
/** Blocks that connections hold for their next read. One whose peer falls silent holds its block meanwhile. */
const MAX_BULK_READERS = 64;

let bulkReaders = 0;
/** The one whose read is being handled. */
let current: ReadBuffer | undefined;

/**
 * Where one connection's next read goes. That is the shared buffer, except during a bulk transfer: then it is
 * a large block of the connection's own, which a socket can send from with no copy.
 */
export class ReadBuffer {
  private block: Buffer | undefined;
  private wasBulk = false;

  /** Call between reads only: the socket reads into what this last gave. */
  next(mayGrow: boolean): Buffer {
    if (!this.wasBulk || !mayGrow) this.release();
    else if (!this.block && bulkReaders < MAX_BULK_READERS) {
      bulkReaders++;
      this.block = takeBlock(BULK_BYTES);
    }
    // The block's slack is left, so that a read and its framing fit another block of the same size.
    return this.block?.subarray(0, BULK_BYTES) ?? SHARED;
  }

  /** Lends what was read to `handle`. */
  deliver(chunk: Buffer, handle: (chunk: Buffer) => void): void {
    this.wasBulk = chunk.length >= SHARED.length;
    current = this;
    handle(chunk);
    current = undefined;
  }

  /** Only when the socket will not read into the block again. */
  release(): void {
    const block = this.detachBlock();
    if (block) returnBlock(block);
  }

  /** Whether the chunk is from the read that is being handled, and lies where no other connection reads. */
  static isUnshared(chunk: Uint8Array): boolean {
    return current?.block?.buffer === chunk.buffer;
  }

  /** Takes over the block of such a chunk. Its connection reads into another from then on. */
  static claim(): Buffer | undefined {
    return current?.detachBlock();
  }

  private detachBlock(): Buffer | undefined {
    const { block } = this;
    if (block) bulkReaders--;
    this.block = undefined;
    return block;
  }
}
