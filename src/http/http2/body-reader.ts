import type { Http2Stream } from 'node:http2';
import { ByteCollector } from '../../support/byte-collector.js';
import type { Meter } from '../../support/meter.js';
import type { HeaderList, Reader } from '../message.js';
import { headerListOf, sizeOf } from './fields.js';

const NO_BYTES = Buffer.alloc(0);

export interface BodyReaderListener extends Meter {
  /** The body will not end. */
  onBadTrailers(error: unknown): void;
  /** The reader has thrown. */
  onBug(error: Error): void;
}

/**
 * The body that comes on a stream.
 *
 * It takes the chunks in place of the stream's own buffer. There, each would keep all of its socket's read alive,
 * so one unread byte could hold 64 KiB.
 */
export class BodyReader {
  /** Whether the peer has ended the body. A stream that is reset seems to end too. */
  isWhole: boolean;
  private readonly push: Http2Stream['push'];
  private bytes = 0;
  private reader: Reader | undefined;
  private isPaused = true;
  private readonly unread: ByteCollector;
  private isEndPending = false;
  private trailers: HeaderList | undefined;
  private trailerBytes = 0;

  constructor(
    private readonly stream: Http2Stream,
    private readonly listener: BodyReaderListener,
  ) {
    this.unread = new ByteCollector(listener);
    // What came in one read with the head is in the stream already.
    while (stream.readableLength > 0) this.unread.append(stream.read());
    this.isWhole = stream.state.remoteClose === 1;
    if (this.isWhole) process.nextTick(this.onEnd);

    this.push = stream.push.bind(stream);
    stream.push = (chunk: Buffer | null): boolean => {
      if (chunk) return this.onChunk(chunk);
      // A tick later, since that is when the trailers come.
      if (!this.isWhole && !stream.closed) process.nextTick(this.onEnd);
      this.isWhole ||= !stream.closed;
      return this.push(null);
    };
    stream.on('trailers', (_headers, _flags, fields: string[] = []) => this.onTrailers(fields)).resume();
  }

  /** Starts the flow. */
  read(reader: Reader): void {
    if (this.reader !== DISCARD) this.reader = reader;
    this.resume();
  }

  resume(): void {
    if (!this.reader || !this.isPaused) return;
    this.isPaused = false;
    if (this.unread.length > 0) this.deliver(this.unread.take());
    if (this.isPaused) return;
    if (this.isEndPending) this.onEnd();
    else this.openWindow();
  }

  /** For a stream that was reset with no error. A busy server on node:http2 does that in place of ending its answer. */
  endIfOfLength(length: number | undefined): void {
    if (this.isWhole || this.bytes !== length) return;
    this.isWhole = true;
    this.onEnd();
  }

  /** Lets go of what it holds, and drops whatever else comes. */
  discard(): void {
    this.unread.take();
    this.meterTrailers(0);
    this.read(DISCARD);
  }

  /** A stream asks for more only once it has been given something, if only no bytes. */
  private openWindow(): void {
    this.push(NO_BYTES);
    this.stream.read(0);
  }

  /** False leaves the stream's window to run out. */
  private onChunk(chunk: Buffer): boolean {
    this.bytes += chunk.length;
    if (this.isPaused) this.unread.append(chunk);
    else this.deliver(chunk);
    return !this.isPaused;
  }

  private deliver(chunk: Buffer): void {
    const { reader } = this;
    try {
      if (reader?.onData(chunk) === false && reader === this.reader) this.isPaused = true;
    } catch (error) {
      this.listener.onBug(error as Error);
    }
  }

  private onTrailers(fields: readonly string[]): void {
    if (this.reader === DISCARD) return;
    try {
      this.trailers = headerListOf(fields);
      this.meterTrailers(sizeOf(fields));
    } catch (error) {
      this.discard();
      this.listener.onBadTrailers(error);
    }
  }

  private readonly onEnd = (): void => {
    const { reader, trailers } = this;
    this.isEndPending = this.isPaused;
    if (this.isPaused) return;
    this.reader = DISCARD;
    this.trailers = undefined;
    this.meterTrailers(0);
    try {
      reader?.onEnd(trailers);
    } catch (error) {
      this.listener.onBug(error as Error);
    }
  };

  private meterTrailers(bytes: number): void {
    const delta = bytes - this.trailerBytes;
    this.trailerBytes = bytes;
    if (delta !== 0) this.listener.onBuffered(delta);
  }
}

const DISCARD: Reader = { onData: () => true, onEnd() {} };
