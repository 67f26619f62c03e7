import type { Reader } from './message.js';

export interface StreamListener extends Reader {
  /** There is room again, after a `write` that said there was none. */
  onDrain(): void;
  /** `error` is set if the connection broke. */
  onClose(error: Error | undefined): void;
}

/** A connection as plain bytes. Each direction ends by itself, and it closes once both have. */
export interface ByteStream {
  /** Starts the flow, with any bytes that came early. */
  read(listener: StreamListener): void;
  resume(): void;
  /** Counts work on what was read as so many more bytes, which makes the stream give way to others sooner. */
  charge(bytes: number): void;
  /** The chunk may be a lent one. False asks for no more until `onDrain`. */
  write(chunk: Buffer): boolean;
  /** What the kernel has yet to deliver. It changes for as long as the peer reads, however slowly. */
  sendQueue(): Promise<number>;
  /** Half-closes, after all that was written. */
  end(): void;
  /** Closes now, with no more than the kernel takes at once of what was written. */
  destroy(): void;
  /** Closes now, so that the peer sees a cut and not an end. */
  reset(): void;
}
