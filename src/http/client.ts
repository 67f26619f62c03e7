import type { ConnectionOptions } from 'node:tls';
import type { Meter } from '../support/meter.js';
import type { ByteStream } from './byte-stream.js';
import type { RawHeaders, Reader, ResponseHead } from './message.js';

export const CONNECT_TIMEOUT_MS = 3000;
export const MAX_INTERIM_ANSWERS = 10;

/** A server to send requests to. */
export interface Origin {
  /** Connections are shared only between origins with the same key. */
  readonly key: string;
  readonly host: string;
  readonly port: number;
  /** The value of `Host`. */
  readonly authority: string;
  readonly tls: ConnectionOptions | undefined;
  /** A proxy to connect through. TLS runs inside its tunnel. */
  readonly proxy?: URL | undefined;
}

/** `Host`, `Connection`, `Upgrade` and the framing headers are the client's to write. */
export interface OutgoingRequest {
  readonly method: string;
  readonly target: string;
  readonly headers: RawHeaders;
  /** Zero if there is no body, and undefined to send it in chunks. */
  readonly bodyLength: number | undefined;
  readonly upgrade: string | undefined;
  /** By prior knowledge, and so only for an origin without TLS. It cannot be an upgrade. */
  readonly isHttp2?: boolean | undefined;
}

/** Whether sending it twice can do no harm. */
export function isRepeatable({
  method,
  bodyLength,
}: Pick<OutgoingRequest, 'method' | 'bodyLength'>): boolean {
  return (method === 'GET' || method === 'HEAD') && bodyLength === 0;
}

/**
 * How far a failed request had got. `connecting`: nothing was sent. `stale`: it was sent on a kept-alive
 * connection that then closed in silence, so it may or may not have run. `sent`: any later failure.
 */
export type FailureStage = 'connecting' | 'stale' | 'sent';

/** `onEnd`, `onUpgrade` and `onError` are each the last call. After `abort` there is none. */
export interface ResponseHandler extends Reader, Meter {
  /** The body, if there is one, can be written from now on. This may come before `send` returns. */
  onWritable(exchange: ClientExchange): void;
  /** There is room again, after a `write` that said there was none. */
  onDrain(): void;
  /** Interim answers are skipped. */
  onHead(head: ResponseHead): void;
  onUpgrade(head: ResponseHead, stream: ByteStream): void;
  onError(error: Error, stage: FailureStage): void;
}

/** One request and its answer, as the client sees them. Once it is over, every method does nothing. */
export interface ClientExchange {
  /** The chunk may be a lent one. False asks for no more until `onDrain`. */
  write(chunk: Buffer): boolean;
  /** Trailers are dropped where the request's framing has no place for them. */
  end(trailers?: RawHeaders): void;
  /** Goes on with the answer, after an `onData` that stopped it. */
  resume(): void;
  abort(): void;
}

export interface HttpClient {
  /** With `fresh`, and for an upgrade, no kept-alive connection is used. */
  send(origin: Origin, request: OutgoingRequest, handler: ResponseHandler, fresh: boolean): ClientExchange;
  /** Closes the idle connections. */
  close(): void;
}
