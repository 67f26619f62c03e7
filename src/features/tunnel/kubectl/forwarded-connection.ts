import { ClosedPort, Refusal } from '../../../contract/refusal.js';
import type { Downstream } from '../../../core/relay/downstream.js';
import type { ByteStream, StreamListener } from '../../../http/byte-stream.js';
import type { RequestHead } from '../../../http/message.js';
import type { Exchange, ExchangeListener } from '../../../http/server.js';
import { StallTimer } from '../../../support/stall-timer.js';
import { RESET } from './spdy/frames.js';
import type { SpdyWriter } from './spdy/writer.js';

/** What may wait for one workload before the whole session has to: SPDY, as kubectl speaks it, has no flow control. */
const MAX_BACKLOG_BYTES = 256 * 1024;
/** What keeping a chunk costs, besides its bytes. */
const CHUNK_COST_BYTES = 256;
/** How long a full connection may make no progress. kubectl waits 30 s for a new one to be accepted. */
const STALL_MS = 25_000;

/** What a connection needs of the session that carries it. */
export interface Carrier {
  readonly exchange: Exchange;
  readonly writer: SpdyWriter;
  charge(bytes: number): void;
  sendQueue(): Promise<number>;
  /** Puts a message on a connection's error stream. */
  explain(errorId: number, message: string): void;
  /** The session reads nothing while any of its connections is full. */
  setFull(connection: ForwardedConnection, isFull: boolean): void;
  remove(connection: ForwardedConnection): void;
}

/**
 * One connection of `kubectl port-forward`: a data stream and an error stream. To the pipeline it is an exchange
 * that can only be refused or switched, and after the switch it is the bytes.
 */
export class ForwardedConnection implements Exchange, ByteStream {
  readonly head: RequestHead;
  readonly socket: object;
  readonly address: string;
  readonly isSecure: boolean;
  listener: ExchangeListener | undefined;
  isFinished = false;
  call: Downstream | undefined;
  private workload: ByteStream | undefined;
  private reader: StreamListener | undefined;
  /** What came before the workload was reached. */
  private early: Buffer[] = [];
  private earlyBytes = 0;
  private backlogBytes = 0;
  private stallTimer: StallTimer | undefined;
  private hasCallerEnded = false;
  private hasEnded = false;
  private owesDrain = false;

  constructor(
    private readonly carrier: Carrier,
    readonly dataId: number,
    readonly errorId: number,
  ) {
    ({
      head: this.head,
      socket: this.socket,
      address: this.address,
      isSecure: this.isSecure,
    } = carrier.exchange);
  }

  // From the session.

  receive(bytes: Buffer): void {
    if (this.hasCallerEnded) return;
    if (!this.reader) this.keep(bytes);
    else if (!this.reader.onData(bytes)) this.addBacklog(bytes.length);
  }

  receiveEnd(): void {
    if (this.hasCallerEnded) return;
    this.hasCallerEnded = true;
    this.reader?.onEnd();
    if (this.hasEnded) this.close();
  }

  /** kubectl resets every stream whose end it has read, and what it sent before that must still arrive. */
  receiveReset(): void {
    if (this.hasEnded) this.receiveEnd();
    else this.close(new Error('the caller has reset the connection'));
  }

  drain(): void {
    if (!this.owesDrain) return;
    this.owesDrain = false;
    this.reader?.onDrain();
  }

  // As an exchange.

  get isWritable(): boolean {
    return !this.isFinished;
  }

  /** Comes just before the switch. */
  reach(workload: ByteStream): void {
    this.workload = workload;
  }

  switchProtocols(): ByteStream {
    return this;
  }

  /** kubectl prints the message, and then ends with all its other connections. */
  explain({ message }: Refusal): void {
    if (!this.isFinished) this.carrier.explain(this.errorId, message);
  }

  abort(): void {
    if (this.isFinished) return;
    const { failure, cut } = this.call ?? {};
    // A lost right or a closed port ends kubectl, with the reason. Any other cut is this connection's alone.
    const isFinal = failure?.code === 401 || failure?.code === 403 || failure instanceof ClosedPort;
    if (cut && isFinal) this.explain(failure);
    this.carrier.writer.reset(this.dataId, RESET.cancel);
    this.close(new Error('the connection was cut'));
  }

  readonly sendContinue = notHttp;
  readonly readBody = notHttp;
  readonly resumeBody = notHttp;
  readonly closeAfterResponse = notHttp;
  readonly respond = notHttp;
  readonly writeHead = notHttp;
  readonly flushHead = notHttp;

  // As bytes.

  read(reader: StreamListener): void {
    if (this.isFinished) return;
    const early = this.takeEarly();
    this.reader = reader;
    if (early.length === 0 || reader.onData(Buffer.concat(early))) this.resume();
    else this.addBacklog(0);
    if (this.hasCallerEnded) reader.onEnd();
  }

  resume(): void {
    this.backlogBytes = 0;
    this.stallTimer?.stop();
    this.stallTimer = undefined;
    this.carrier.setFull(this, false);
  }

  charge(bytes: number): void {
    this.carrier.charge(bytes);
  }

  write(chunk: Buffer): boolean {
    if (this.isFinished || this.hasEnded) return true;
    this.stallTimer?.refresh();
    const hasRoom = this.carrier.writer.data(this.dataId, chunk);
    this.owesDrain ||= !hasRoom;
    return hasRoom;
  }

  sendQueue(): Promise<number> {
    return this.carrier.sendQueue();
  }

  end(): void {
    if (this.isFinished || this.hasEnded) return;
    this.hasEnded = true;
    this.carrier.writer.end(this.dataId);
    if (this.hasCallerEnded) this.close();
  }

  destroy(): void {
    this.abort();
  }

  reset(): void {
    this.abort();
  }

  private keep(bytes: Buffer): void {
    const cost = bytes.length + CHUNK_COST_BYTES;
    this.early.push(Buffer.from(bytes));
    this.earlyBytes += cost;
    this.addBacklog(cost);
    this.listener?.onBuffered(cost);
  }

  private takeEarly(): Buffer[] {
    if (this.earlyBytes > 0) this.listener?.onBuffered(-this.earlyBytes);
    this.earlyBytes = 0;
    return this.early.splice(0);
  }

  private addBacklog(bytes: number): void {
    this.backlogBytes += bytes;
    if (this.backlogBytes < MAX_BACKLOG_BYTES || this.isFinished) return;
    this.carrier.setFull(this, true);
    const { workload } = this;
    // A wake and a connect have time limits of their own.
    if (!workload) return;
    const message = 'the workload has stopped reading, which holds up the whole port-forward';
    this.stallTimer ??= new StallTimer(
      STALL_MS,
      () => workload.sendQueue(),
      () => this.call?.fail(new Refusal(504, 'limit', message)),
    );
  }

  private close(error?: Error): void {
    if (this.isFinished) return;
    this.isFinished = true;
    // kubectl keeps its local connection open until the error stream ends.
    this.carrier.writer.end(this.errorId);
    this.carrier.remove(this);
    this.takeEarly();
    // Later, as a socket's close would come: whoever is ending the call has not finished.
    process.nextTick(() => {
      this.resume();
      this.reader?.onClose(error);
      this.listener?.onClose();
    });
  }
}

function notHttp(): never {
  throw new Error('a forwarded connection carries no HTTP');
}
