import type { ServerHttp2Stream } from 'node:http2';
import { TLSSocket } from 'node:tls';
import type { ByteStream } from '../byte-stream.js';
import { BodyReader } from '../http2/body-reader.js';
import { BodyWriter } from '../http2/body-writer.js';
import { outgoingHeaders } from '../http2/fields.js';
import { hasNoBody, type RawHeaders, type Reader, RequestError, type RequestHead } from '../message.js';
import type { Exchange, ExchangeListener } from '../server.js';
import type { Deadline, Wait } from './deadline.js';
import { asRequestError } from './request-queue.js';

/** Without an error, node:http2 resets a stream with the code that stands for a whole answer. */
const CUT = new Error('the answer was cut');

/** What an exchange needs of the connection that carries it. */
export interface Carrier {
  readonly socket: object;
  readonly address: string;
  /** The exchange may have no caller, or no call any more, though its stream is open. */
  release(exchange: Http2Exchange): void;
  noteStart(): void;
  retire(): void;
  onBug(error: Error): void;
}

/** One stream: it reads a request's body and writes its answer. */
export class Http2Exchange implements Exchange {
  listener: ExchangeListener | undefined;
  /** `ended`: all is written. `closed`: all is sent, or never will be. */
  private state: 'unanswered' | 'answering' | 'ended' | 'closed' = 'unanswered';
  private body: BodyReader | undefined;
  /** Absent for an answer with no body. */
  private writer: BodyWriter | undefined;
  private unwritten: number | undefined;
  private awaitsContinue: boolean;
  private isReadingBody = false;
  private mayBodyIdle = false;

  constructor(
    private readonly stream: ServerHttp2Stream,
    private readonly carrier: Carrier,
    private readonly deadline: Deadline,
    readonly head: RequestHead,
  ) {
    this.awaitsContinue = head.headers.first('expect') !== undefined;
  }

  get socket(): object {
    return this.carrier.socket;
  }

  get address(): string {
    return this.carrier.address;
  }

  get isSecure(): boolean {
    return this.carrier.socket instanceof TLSSocket;
  }

  get isWritable(): boolean {
    return this.state !== 'closed' && !this.stream.closed;
  }

  get isFinished(): boolean {
    return this.state === 'closed';
  }

  /** Once it has its listener. */
  takeBody(): void {
    if (this.stream.endAfterHeaders || this.stream.closed) return;
    this.body = new BodyReader(this.stream, this);
  }

  /** Called about once a second. Gives what it has stopped waiting for. */
  sweep(now: number): Wait | undefined {
    // node:http2 keeps a stream that was reset with no error until its writes are done, which is never.
    if (this.stream.closed) this.stream.destroy();
    const wait = this.deadline.expired(now);
    if (wait === undefined) return undefined;
    this.deadline.clear();
    if (wait === 'body') this.listener?.onRequestError(new RequestError(408, 'the body came too slowly'));
    else this.stream.destroy(wait === 'discard' ? undefined : CUT);
    return wait;
  }

  /** The answer has been sent, or the stream has closed. */
  finish(): void {
    if (this.isFinished) return;
    this.state = 'closed';
    this.body?.discard();
    this.writer?.discard();
    this.listener?.onClose();
  }

  onBuffered(deltaBytes: number): void {
    this.listener?.onBuffered(deltaBytes);
  }

  onDrain(): void {
    this.listener?.onDrain();
  }

  onBadTrailers(error: unknown): void {
    this.listener?.onRequestError(asRequestError(error));
  }

  onBug(error: Error): void {
    this.carrier.onBug(error);
    this.stream.destroy(CUT);
  }

  noteStart(): void {
    this.carrier.noteStart();
  }

  sendContinue(): void {
    if (!this.awaitsContinue || this.state !== 'unanswered' || this.stream.closed) return;
    this.awaitsContinue = false;
    this.stream.additionalHeaders({ ':status': 100 });
  }

  readBody(reader: Reader, mayIdle: boolean): void {
    if (!this.isServing) return;
    if (!this.body || this.head.bodyLength === 0) {
      reader.onEnd();
      return;
    }
    this.isReadingBody = true;
    this.mayBodyIdle = mayIdle;
    if (!this.mayBodyIdle) this.deadline.startBody();
    this.body.read({
      onData: (chunk) => {
        this.deadline.credit(chunk.length);
        const wantsMore = reader.onData(chunk);
        // A pause is the reader's, so it does not count against the caller.
        if (!wantsMore) this.deadline.stopBody();
        return wantsMore;
      },
      onEnd: (trailers) => {
        this.isReadingBody = false;
        this.deadline.stopBody();
        reader.onEnd(trailers);
      },
    });
  }

  resumeBody(): void {
    if (!this.isServing || !this.isReadingBody) return;
    if (!this.mayBodyIdle) this.deadline.startBody();
    this.body?.resume();
  }

  closeAfterResponse(): void {
    this.carrier.retire();
  }

  respond(status: number, headers: RawHeaders, body: Buffer): void {
    if (this.state !== 'unanswered') return;
    this.carrier.release(this);
    this.writeHead(status, headers, body.length);
    this.write(body);
    this.deadline.set('reader');
    this.end();
  }

  writeHead(status: number, headers: RawHeaders, length: number | undefined, mayHaveTrailers = false): void {
    if (this.state !== 'unanswered' || this.stream.closed) return;
    const { head, stream } = this;
    const fields = outgoingHeaders(headers);
    fields[':status'] = status;
    // node:http2 sends no body with a 205 either.
    const isEmpty = status === 204 || status === 205;
    if (length !== undefined && !isEmpty) fields['content-length'] = length;
    const endStream = isEmpty || length === 0 || hasNoBody(head.method, status);
    // They cost a frame, which is spared where none can come.
    stream.respond(fields, {
      endStream,
      waitForTrailers: !endStream && (length === undefined || mayHaveTrailers),
    });
    if (!endStream) this.writer = new BodyWriter(stream, this);
    this.unwritten = length;
    this.state = 'answering';
  }

  /** A head never waits for its body here. */
  flushHead(): void {}

  write(chunk: Buffer): boolean {
    if (this.state !== 'answering' || !this.writer) return true;
    if (this.unwritten !== undefined) this.unwritten -= chunk.length;
    if ((this.unwritten ?? 0) < 0) throw new Error('the body is longer than its head says');
    return this.writer.write(chunk);
  }

  end(trailers?: RawHeaders): void {
    if (this.state !== 'answering') return;
    if (this.writer && this.unwritten) {
      this.abort();
      return;
    }
    this.state = 'ended';
    this.deadline.stopBody();
    this.writer?.end(trailers);
    if (this.body) this.discardBody();
  }

  abort(trailers?: RawHeaders): void {
    if (this.isFinished) return;
    if (trailers && this.state === 'answering' && this.writer && this.unwritten === undefined) {
      this.deadline.set('reader');
      this.end(trailers);
    } else if (this.state === 'answering' && this.writer) {
      // The last bytes may say why. A reset would overtake them.
      this.state = 'ended';
      this.deadline.set('answer');
      this.body?.discard();
      this.writer.flushThen(() => this.stream.destroy(CUT));
    } else {
      this.stream.destroy(CUT);
    }
  }

  switchProtocols(): ByteStream {
    throw new Error('HTTP/2 has no upgrades');
  }

  private get isServing(): boolean {
    return this.state === 'unanswered' || this.state === 'answering';
  }

  /** A caller may send all of its body before it reads any of the answer. The call ends with the answer. */
  private discardBody(): void {
    this.body?.discard();
    if (this.body?.isWhole) return;
    const onSent = (): void => {
      this.deadline.set('discard');
      this.carrier.release(this);
      this.finish();
    };
    if (this.stream.writableFinished) onSent();
    else this.stream.once('finish', onSent);
  }
}
