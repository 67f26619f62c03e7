import type { Server } from 'node:net';
import type { SecureContextOptions, Server as TlsServer } from 'node:tls';
import type { Meter } from '../support/meter.js';
import type { ByteStream } from './byte-stream.js';
import type { RawHeaders, Reader, RequestError, RequestHead } from './message.js';

export interface ServerOptions {
  readonly tls: SecureContextOptions | undefined;
  /** Client certificates are asked for, and never required. */
  readonly requestCert: boolean;
  readonly limits: ServerLimits;
  /** On HTTP/1.1, it is called for a connection's next request once the one before has been answered. */
  onRequest(exchange: Exchange): void;
  /** The answer to what cannot be read as a request. An HTTP/1.1 connection is closed after it. */
  onMalformed(error: RequestError, address: string): WholeAnswer;
  /** For the log: a failed accept, or a bug that has cost a connection. */
  onError(error: Error): void;
}

export interface ServerLimits {
  readonly connections: number;
  readonly connectionsPerAddress: number;
  /** Whether many callers come from this address, so that its own limit does not apply. */
  isSharedAddress(address: string): boolean;
  /** What HTTP/2 connections that carry no call may hold together. */
  readonly idleSessionBytes: number;
  /** For a handshake, a head, a stall in a body, and an answer from `respond` that is not read. */
  readonly stallTimeoutMs: number;
  readonly idleTimeoutMs: number;
  readonly minBodyBytesPerSecond: number;
}

/** The limit for which the server has refused or closed a connection. */
export type ClosingCause =
  | 'total'
  | 'address'
  | 'evicted'
  | 'handshake'
  | 'head'
  | 'idle'
  | 'body'
  | 'reader'
  | 'pipelining'
  | 'resets';

export interface WholeAnswer {
  readonly headers: RawHeaders;
  readonly body: Buffer;
}

export interface HttpServer {
  readonly listener: Server;
  /** For certificates, if the options have `tls`. It does not listen: it is handed the listener's connections. */
  readonly tls: TlsServer | undefined;
  readonly connectionCount: number;
  readonly idleSessionBytes: number;
  readonly closings: ReadonlyMap<ClosingCause, number>;
  /** Stops listening, and closes the connections that are idle. */
  close(): void;
  /** On HTTP/2, one that is busy takes no more requests. */
  closeIdleConnections(): void;
  destroyConnections(): void;
}

export interface ExchangeListener extends Meter {
  /** There is room again, after a `write` that said there was none. */
  onDrain(): void;
  /** The request's body is malformed, or comes too slowly. */
  onRequestError(error: RequestError): void;
  /** The answer has been sent, or the caller has left, or a switched connection has closed. Called once. */
  onClose(): void;
}

/** One request and its answer, as the server sees them. Framing headers are the server's to write. */
export interface Exchange {
  readonly head: RequestHead;
  /** The same for every request on a connection. It is what the listener's events give. */
  readonly socket: object;
  /** The peer's IP address. */
  readonly address: string;
  readonly isSecure: boolean;
  /** Whether an answer could still be written. */
  readonly isWritable: boolean;
  /** Whether all of the answer has left the process, or never will. */
  readonly isFinished: boolean;
  /** Set it before `onRequest` returns. */
  listener: ExchangeListener | undefined;

  /** Call it once, when the request has had its turn. Until then, HTTP/2 reads no more of its connection. */
  noteStart?(): void;

  /** Answers `Expect: 100-continue`, if the request has it. */
  sendContinue(): void;
  /** A body that `mayIdle` has no time limit. A body that no one reads is discarded after the answer. */
  readBody(reader: Reader, mayIdle: boolean): void;
  resumeBody(): void;

  /** Has the caller send its next request on another connection. */
  closeAfterResponse(): void;
  /** A whole answer at once. */
  respond(status: number, headers: RawHeaders, body: Buffer): void;
  /** The head waits for the first of `flushHead`, `write` and `end`. Trailers may always follow a body of no stated length. */
  writeHead(status: number, headers: RawHeaders, length: number | undefined, mayHaveTrailers?: boolean): void;
  flushHead(): void;
  /** The chunk may be a lent one. False asks for no more until `onDrain`. */
  write(chunk: Buffer): boolean;
  /** Trailers are dropped where the answer's framing has no place for them. */
  end(trailers?: RawHeaders): void;
  /** Cuts the answer, so that it cannot be taken for a whole one. HTTP/2 can do that with trailers that say so. */
  abort(trailers?: RawHeaders): void;

  /** Answers 101, and gives the connection as bytes. */
  switchProtocols(headers: RawHeaders): ByteStream;
}
