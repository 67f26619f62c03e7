import { Readable } from 'node:stream';
import type { Exchange } from './exchange.js';

/**
 * The caller's body, for undici. undici destroys the stream that it is given when a request fails,
 * which for the request itself would take the caller's socket, and the 502, with it.
 */
export class RequestBody extends Readable {
  private attached = false;

  constructor(private readonly exchange: Exchange) {
    super({ highWaterMark: 0 });
    // undici reports a failure through its handler.
    this.on('error', () => {});
  }

  /** Nothing is taken from the caller before there is a connection, so a failed connect can be retried. */
  override _read(): void {
    const { request } = this.exchange;
    if (!this.attached) request.on('data', this.onData).on('end', this.onEnd);
    this.attached = true;
    request.resume();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    if (this.attached) this.exchange.request.off('data', this.onData).off('end', this.onEnd).resume();
    done(error);
  }

  private readonly onData = (chunk: Buffer): void => {
    this.exchange.bytesIn += chunk.length;
    this.exchange.noteActivity();
    if (!this.push(chunk)) this.exchange.request.pause();
  };

  private readonly onEnd = (): void => {
    this.push(null);
  };
}
