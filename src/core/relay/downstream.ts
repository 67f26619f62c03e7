import { Refusal } from '../../contract/refusal.js';
import type { ByteStream } from '../../http/byte-stream.js';
import type { RawHeaders, RequestError, RequestHead } from '../../http/message.js';
import type { Exchange, ExchangeListener } from '../../http/server.js';
import type { Meter } from '../../support/meter.js';
import { uuid } from '../../support/uuid.js';

/** Whatever is serving a call: a relayed request, a splice, a tunnel or an exec call. */
export interface Upstream {
  /** The caller's side has failed or closed. Release the workload's. It may be called twice. */
  release(): void;
  /** The caller has caught up, after a `write` that said to wait. */
  resume?(): void;
  /** For work that can end more gracefully than by cutting the caller's connection. */
  interrupt?(cause: Refusal): void;
  /** The gateway is stopping. For work that another replica can take up. */
  handOver?(): void;
}

/** The caller's side of one call, from its head to its one ending. */
export abstract class Downstream implements ExchangeListener {
  readonly id = uuid();
  readonly head: RequestHead;
  /** Zero until an answer has begun. */
  status = 0;
  /** Whether the answer is one that need never end: it has no stated length, or has switched protocols. */
  isOpenEnded = false;
  /** Whether it is a `text/event-stream`, or gRPC's stream of messages. */
  isEventStream = false;
  bytesIn = 0;
  bytesOut = 0;
  /** Why the gateway answered in the workload's place, or cut its answer short. */
  failure: Refusal | undefined;
  /** Whether the answer had begun when it failed. */
  cut = false;
  /** Whether all of the answer has been written. */
  isAnswered = false;
  isClosed = false;
  upstream: Upstream | undefined;
  /** The id of the Pod that it has reached. */
  replica: string | undefined;
  /** Absent while traces are off. */
  abstract trace: WorkloadTrace | undefined;

  constructor(readonly exchange: Exchange) {
    this.head = exchange.head;
    exchange.listener = this;
  }

  /** Whether it still wants serving. */
  get isOpen(): boolean {
    return !this.isClosed && !this.failure;
  }

  /** Bytes that count as activity have moved. */
  abstract noteActivity(): void;

  /** The caller has sent these bytes. */
  abstract noteInput(chunk: Buffer): void;

  /** The workload has sent bytes, after a switch of protocols. */
  abstract noteOutput(): void;

  abstract onBuffered(deltaBytes: number): void;

  /** Answers with the refusal, in the form that this caller can read. */
  protected abstract showError(refusal: Refusal): void;

  /** For a caller who can read the cause of a cut in the answer's trailers. */
  protected abstract trailersFor(refusal: Refusal): RawHeaders | undefined;

  /** Called exactly once, however the call ends. */
  protected abstract record(): void;

  writeHead(
    status: number,
    headers: RawHeaders,
    length: number | undefined,
    mayHaveTrailers?: boolean,
  ): void {
    headers.push('X-Request-Id', this.id);
    this.exchange.writeHead(status, headers, length, mayHaveTrailers);
    this.isOpenEnded = length === undefined;
    this.status = status;
  }

  /** False asks the upstream for no more until its `resume`. */
  write(chunk: Buffer): boolean {
    this.bytesOut += chunk.length;
    return this.exchange.write(chunk);
  }

  end(trailers?: RawHeaders): void {
    this.isAnswered = true;
    this.exchange.end(trailers);
  }

  switchProtocols(headers: RawHeaders): ByteStream {
    this.status = 101;
    this.isOpenEnded = true;
    return this.exchange.switchProtocols([...headers, 'X-Request-Id', this.id]);
  }

  respondJson(status: number, json: string, headers: Record<string, string> = {}): void {
    this.respond(status, ['Content-Type', 'application/json', ...Object.entries(headers).flat()], json);
  }

  /** A whole answer of the gateway's own. */
  respond(status: number, headers: RawHeaders, text: string): void {
    const body = Buffer.from(text);
    this.status = status;
    this.bytesOut = body.length;
    this.isAnswered = true;
    this.exchange.respond(status, [...headers, 'Cache-Control', 'no-store', 'X-Request-Id', this.id], body);
  }

  /** Answers with the refusal or, once an answer has begun, cuts that. */
  fail(refusal: Refusal): void {
    if (!this.isOpen || this.exchange.isFinished) return;
    this.failure = refusal;
    this.cut = this.status !== 0;
    if (!this.cut) this.showError(refusal);
    else if (this.upstream?.interrupt) this.upstream.interrupt(refusal);
    else this.exchange.abort(this.trailersFor(refusal));
    // Not only at the close: a caller who does not read could put that off.
    this.upstream?.release();
  }

  onDrain(): void {
    this.upstream?.resume?.();
  }

  onRequestError({ status, message }: RequestError): void {
    this.fail(new Refusal(status, 'parse', message));
  }

  onClose(): void {
    this.isClosed = true;
    this.upstream?.release();
    this.record();
  }
}

export interface WorkloadTrace {
  /** Starts the workload's span, once. Gives the headers with a `traceparent` that names it. */
  toWorkload(headers: RawHeaders): RawHeaders;
}

/** The call on whose behalf a workload is asked. */
export interface Requester extends Meter {
  /** Absent while traces are off. */
  readonly trace?: WorkloadTrace | undefined;
}
