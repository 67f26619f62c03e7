import { sendQueueOf } from '../support/send-queue.js';
import type { ByteStream, StreamListener } from './byte-stream.js';
import type { Connection, ConnectionHandler } from './connection.js';

/** A connection that no longer speaks HTTP, or never did. */
export class ConnectionStream implements ByteStream, ConnectionHandler {
  private listener: StreamListener | undefined;
  private isEnding = false;
  /** The peer ended before anyone was reading. */
  private isEndPending = false;

  /** `early` came before the switch. */
  constructor(
    private readonly connection: Connection,
    private early?: Buffer,
  ) {
    connection.handler = this;
    connection.wait();
  }

  read(listener: StreamListener): void {
    const { early } = this;
    this.listener = listener;
    this.early = undefined;
    if (!early?.length || listener.onData(early)) this.connection.resume();
    if (this.isEndPending) listener.onEnd();
  }

  resume(): void {
    this.connection.resume();
  }

  charge(bytes: number): void {
    this.connection.charge(bytes);
  }

  write(chunk: Buffer): boolean {
    if (this.isEnding) return true;
    this.connection.writeBuffer.add(chunk);
    return this.connection.writeBuffer.commit();
  }

  sendQueue(): Promise<number> {
    return sendQueueOf(this.connection.socket);
  }

  end(): void {
    this.isEnding = true;
    this.connection.end();
  }

  destroy(): void {
    this.connection.destroy();
  }

  reset(): void {
    this.connection.reset();
  }

  onBytes(chunk: Buffer, offset: number): number {
    if (!this.listener?.onData(offset === 0 ? chunk : chunk.subarray(offset))) this.connection.pause();
    return chunk.length;
  }

  onEnd(): void {
    const { socket, writeError } = this.connection;
    // The failed write has taken the reset that a read would otherwise have met.
    if (writeError) socket.destroy(writeError);
    else if (this.listener) this.listener.onEnd();
    else this.isEndPending = true;
  }

  onDrain(): void {
    this.listener?.onDrain();
  }

  onClose(error: Error | undefined): void {
    this.listener?.onClose(error);
  }
}
