import type { Http2Stream } from 'node:http2';
import { ByteCollector } from '../../support/byte-collector.js';
import type { Meter } from '../../support/meter.js';
import type { RawHeaders } from '../message.js';
import { HIGH_WATER_BYTES } from '../write-buffer.js';
import { outgoingHeaders } from './fields.js';

export interface BodyWriterListener extends Meter {
  /** There is room again, after a `write` that said there was none. */
  onDrain(): void;
}

/** The body that is sent on a stream. While one chunk is on its way, the rest are gathered into the next. */
export class BodyWriter {
  private sendingBytes = 0;
  private waiting: ByteCollector | undefined;
  private needsDrain = false;
  private isEnding = false;
  private onFlushed: (() => void) | undefined;

  constructor(
    private readonly stream: Http2Stream,
    private readonly listener: BodyWriterListener,
  ) {}

  /** The chunk may be a lent one. False asks for no more until `onDrain`. */
  write(chunk: Buffer): boolean {
    if (this.isEnding || this.stream.closed || chunk.length === 0) return true;
    if (this.sendingBytes === 0) {
      this.send(Buffer.from(chunk));
    } else {
      this.waiting ??= new ByteCollector(this.listener);
      this.waiting.append(chunk);
    }
    this.needsDrain = this.sendingBytes + (this.waiting?.length ?? 0) >= HIGH_WATER_BYTES;
    return !this.needsDrain;
  }

  /** The trailers are sent only if the stream was begun with `waitForTrailers`. */
  end(trailers: RawHeaders | undefined): void {
    const { stream } = this;
    if (this.isEnding || stream.closed) return;
    this.isEnding = true;
    const fields = trailers && outgoingHeaders(trailers);
    if (fields) stream.once('wantTrailers', () => stream.sendTrailers(fields));
    if (!this.waiting) stream.end();
  }

  /** Takes no more, and calls `cut` once the little that waits is sent. If much does, that is at once. */
  flushThen(cut: () => void): void {
    this.isEnding = true;
    this.onFlushed = cut;
    if (this.sendingBytes === 0 || this.needsDrain) cut();
  }

  /** The stream has closed. */
  discard(): void {
    this.isEnding = true;
    this.takeWaiting();
    this.setSending(0);
  }

  private send(bytes: Buffer): void {
    this.stream.write(bytes, this.onWritten);
    this.setSending(bytes.length);
  }

  private readonly onWritten = (): void => {
    if (this.stream.closed) return;
    const next = this.takeWaiting();
    if (next) this.send(next);
    else this.setSending(0);
    if (!next) this.onFlushed?.();
    else if (this.isEnding && !this.onFlushed) this.stream.end();
    if (!this.needsDrain || this.sendingBytes >= HIGH_WATER_BYTES) return;
    this.needsDrain = false;
    this.listener.onDrain();
  };

  private takeWaiting(): Buffer | undefined {
    const { waiting } = this;
    this.waiting = undefined;
    return waiting?.take();
  }

  private setSending(bytes: number): void {
    const delta = bytes - this.sendingBytes;
    this.sendingBytes = bytes;
    if (delta !== 0) this.listener.onBuffered(delta);
  }
}
