import type { Socket } from 'node:net';
import { TLSSocket } from 'node:tls';
import type { Meter } from '../support/meter.js';
import { returnBlock, takeBlock } from './block-pool.js';
import { ReadBuffer } from './read-buffer.js';

/** This much is sent without waiting for the end of the turn, and holds the writer back if it cannot be. */
export const HIGH_WATER_BYTES = 32 * 1024;
const NO_BYTES = Buffer.alloc(0);

export interface WriteBufferListener {
  /** There is room again, after a `write` that said there was none. */
  onDrain(): void;
  /** All that was written has left the process. */
  onEmpty(): void;
}

/**
 * A socket's outgoing bytes.
 *
 * A socket only ever sends from a block that this buffer owns, and the block is reused only when the socket is
 * done with it. So a chunk is copied, unless its block can be taken over. That is what lets many connections
 * read into one buffer.
 *
 * What is written in one turn of the event loop is sent together at the turn's end. Memory and system calls
 * then follow bytes, and not chunks.
 */
export class WriteBuffer {
  /** What all write buffers hold for sockets that are not keeping up. */
  static stalledBytes = 0;
  private static scheduled: WriteBuffer[] = [];
  private block: Buffer | undefined;
  private used = 0;
  /** The block that the socket has not finished with, and how much of it was given. */
  private sending: Buffer | undefined;
  private sendingBytes = 0;
  private isScheduled = false;
  private needsDrain = false;
  private meter: Meter | undefined;
  private metered = 0;

  constructor(
    private readonly socket: Socket,
    private readonly listener: WriteBufferListener,
  ) {}

  get isEmpty(): boolean {
    return this.used === 0 && !this.sending;
  }

  /** Who answers for what the socket does not take at once, from now on. */
  setMeter(meter: Meter | undefined): void {
    this.report(0);
    this.meter = meter;
    if (this.sending) this.measure();
  }

  /** Each character is one byte. */
  addText(text: string): void {
    const block = this.reserve(text.length);
    this.used += block.write(text, this.used, 'latin1');
  }

  add(chunk: Uint8Array): void {
    if (chunk.length >= HIGH_WATER_BYTES && this.isEmpty && ReadBuffer.isUnshared(chunk)) {
      if (!this.send(chunk)) this.holdUntilSent(ReadBuffer.claim() as Buffer, chunk.length);
      return;
    }
    this.reserve(chunk.length).set(chunk, this.used);
    this.used += chunk.length;
  }

  /** With room made for them all at once. */
  addAll(chunks: readonly Uint8Array[]): void {
    const block = this.reserve(chunks.reduce((sum, { length }) => sum + length, 0));
    for (const chunk of chunks) {
      block.set(chunk, this.used);
      this.used += chunk.length;
    }
  }

  /** Call after adding. False asks for no more until `onDrain`. */
  commit(): boolean {
    if (this.used >= HIGH_WATER_BYTES) this.flush();
    else if (this.used > 0) this.schedule();
    if (this.used + this.sendingBytes < HIGH_WATER_BYTES) return true;
    this.needsDrain = true;
    return false;
  }

  flush(): void {
    const { socket, block, used } = this;
    if (this.sending || !block) {
      this.measure();
      return;
    }
    this.block = undefined;
    this.used = 0;
    if (!this.send(block.subarray(0, used))) {
      this.holdUntilSent(block, used);
      return;
    }
    returnBlock(block);
    // A write that failed also leaves nothing waiting.
    if (socket.writable) this.listener.onEmpty();
  }

  /** The socket has closed. A block that it may still refer to is left to the garbage collector. */
  discard(): void {
    this.block = this.sending = undefined;
    this.used = this.sendingBytes = 0;
    this.report(0);
  }

  private readonly onWritten = (error?: Error | null): void => {
    if (!this.sending || error || this.socket.destroyed) return;
    returnBlock(this.sending);
    this.sending = undefined;
    this.sendingBytes = 0;
    this.report(0);
    if (this.block) this.flush();
    else this.listener.onEmpty();
    if (!this.needsDrain || this.sendingBytes >= HIGH_WATER_BYTES) return;
    this.needsDrain = false;
    this.listener.onDrain();
  };

  /** Whether the socket is done with the bytes already. */
  private send(bytes: Uint8Array): boolean {
    const { socket } = this;
    if (!socket.writable) return true;
    // TLS never finishes a write at once.
    if (socket instanceof TLSSocket) {
      socket.write(bytes, this.onWritten);
      return false;
    }
    // A callback costs a tick even when the kernel takes everything at once, so only a write that waits gets one.
    socket.write(bytes);
    if (socket.writableLength === 0) return true;
    socket.write(NO_BYTES, this.onWritten);
    return false;
  }

  private holdUntilSent(block: Buffer, bytes: number): void {
    this.sending = block;
    this.sendingBytes = bytes;
    this.measure();
  }

  private reserve(bytes: number): Buffer {
    const { block, used } = this;
    if (block && used + bytes <= block.length) return block;
    this.block = takeBlock(used + bytes);
    if (block) {
      block.copy(this.block, 0, 0, used);
      returnBlock(block);
    }
    return this.block;
  }

  private schedule(): void {
    if (this.isScheduled) return;
    this.isScheduled = true;
    if (WriteBuffer.scheduled.push(this) === 1) setImmediate(WriteBuffer.flushScheduled);
  }

  /** Sends what waits for the end of the turn. For code that runs at that end, whose writes would wait for the next. */
  static flushScheduled(): void {
    const buffers = WriteBuffer.scheduled;
    WriteBuffer.scheduled = [];
    for (const writeBuffer of buffers) {
      writeBuffer.isScheduled = false;
      writeBuffer.flush();
    }
  }

  private measure(): void {
    this.report(this.sending ? this.sending.length + (this.block?.length ?? 0) : 0);
  }

  private report(bytes: number): void {
    const delta = bytes - this.metered;
    this.metered = bytes;
    WriteBuffer.stalledBytes += delta;
    if (delta !== 0) this.meter?.onBuffered(delta);
  }
}
