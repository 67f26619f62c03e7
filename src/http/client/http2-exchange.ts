import {
  type ClientHttp2Session,
  type ClientHttp2Stream,
  constants,
  type OutgoingHttpHeaders,
} from 'node:http2';
import {
  type ClientExchange,
  type FailureStage,
  MAX_INTERIM_ANSWERS,
  type Origin,
  type OutgoingRequest,
  type ResponseHandler,
} from '../client.js';
import { BodyReader } from '../http2/body-reader.js';
import { BodyWriter } from '../http2/body-writer.js';
import { headerListOf, outgoingHeaders, sizeOf } from '../http2/fields.js';
import type { SessionSocket } from '../http2/session-socket.js';
import { hasNoBody, ORDINARY_HEAD_BYTES, type RawHeaders } from '../message.js';
import { lengthOf } from '../parser/heads.js';
import { requestLine } from '../serialize.js';

const { NGHTTP2_CANCEL, NGHTTP2_FLAG_END_STREAM, NGHTTP2_NO_ERROR, NGHTTP2_REFUSED_STREAM } = constants;
/** For the pseudo-headers, `te` and `content-length`. */
const OWN_FIELDS_BYTES = 256;

/** One request and its answer, on a stream of a connection that others share. */
export class Http2Exchange implements ClientExchange {
  /** The connection that it is on, or is waiting for. */
  carrier: { remove(exchange: Http2Exchange): void } | undefined;
  /** Of its head, as a server's limit counts it (RFC 9113, section 6.5.2). */
  readonly size: number;
  private readonly fields: OutgoingHttpHeaders;
  private stream: ClientHttp2Stream | undefined;
  private body: BodyReader | undefined;
  private writer: BodyWriter | undefined;
  private hasHead = false;
  private length: number | undefined;
  private isOver = false;
  private interimAnswers = 0;
  private headBytes = 0;

  constructor(
    origin: Origin,
    private readonly request: OutgoingRequest,
    private readonly handler: ResponseHandler,
  ) {
    const { method, target, headers, bodyLength } = request;
    // Now, so that a head that cannot be written costs no connection.
    requestLine(method, target);
    this.size = sizeOf([...headers, target, origin.authority], 32) + OWN_FIELDS_BYTES;
    const own = { ':method': method, ':scheme': 'http', ':authority': origin.authority, ':path': target };
    this.fields = Object.assign(outgoingHeaders(headers), own, {
      te: 'trailers',
      'content-length': bodyLength || undefined,
    });
  }

  start(session: ClientHttp2Session, transport: SessionSocket, isReused: boolean): void {
    const hasBody = this.request.bodyLength !== 0;
    // With `waitForTrailers`, a stream that is closed early does not end its body first, as if that were whole.
    const stream = session.request(this.fields, { endStream: !hasBody, waitForTrailers: hasBody });
    let cause: Error | undefined;
    this.stream = stream;
    transport.follow(stream);
    this.body = new BodyReader(stream, this);
    stream
      .on('headers', () => this.onInterimAnswer())
      .on('response', (pseudo, flags, fields: string[] = []) =>
        this.onHead(pseudo[':status'] ?? 0, flags, fields),
      )
      .on('error', (error) => {
        cause = error;
      })
      .on('close', () => {
        if (stream.rstCode === NGHTTP2_NO_ERROR) this.body?.endIfOfLength(this.length);
        if (this.hasHead && this.body?.isWhole) return;
        const wasNotTaken = stream.rstCode === NGHTTP2_REFUSED_STREAM || (isReused && session.destroyed);
        this.fail(
          cause ?? new Error('the stream was reset'),
          wasNotTaken && !this.hasHead ? 'stale' : 'sent',
        );
      });
    if (!hasBody) return;
    this.writer = new BodyWriter(stream, this);
    this.handler.onWritable(this);
  }

  /** Called about once a second. node:http2 keeps a stream that was reset with no error until its writes are done. */
  sweep(): void {
    if (this.stream?.closed) this.stream.destroy();
  }

  write(chunk: Buffer): boolean {
    return this.writer?.write(chunk) ?? true;
  }

  end(trailers?: RawHeaders): void {
    this.writer?.end(trailers);
  }

  resume(): void {
    this.body?.resume();
  }

  abort(): void {
    if (this.isOver) return;
    this.isOver = true;
    this.stream?.close(NGHTTP2_CANCEL);
    this.stream?.destroy();
    this.body?.discard();
    this.writer?.discard();
    this.onBuffered(-this.headBytes);
    this.carrier?.remove(this);
  }

  fail(error: Error, stage: FailureStage): void {
    if (this.isOver) return;
    this.abort();
    this.handler.onError(error, stage);
  }

  onBuffered(deltaBytes: number): void {
    if (deltaBytes !== 0) this.handler.onBuffered(deltaBytes);
  }

  onDrain(): void {
    this.handler.onDrain();
  }

  onBadTrailers(error: unknown): void {
    this.fail(error as Error, 'sent');
  }

  onBug(error: Error): void {
    // The handler may have thrown at the answer's end.
    if (this.isOver) this.handler.onError(error, 'sent');
    else this.fail(error, 'sent');
  }

  private onInterimAnswer(): void {
    if (++this.interimAnswers > MAX_INTERIM_ANSWERS)
      this.fail(new Error(`over ${MAX_INTERIM_ANSWERS} interim answers`), 'sent');
  }

  private onHead(status: number, flags: number, fields: readonly string[]): void {
    if (this.isOver) return;
    const { handler } = this;
    this.hasHead = true;
    try {
      const headers = headerListOf(fields);
      const stated = lengthOf(headers);
      const hasNone = hasNoBody(this.request.method, status);
      // A length of zero says that no trailers follow, which gRPC's clients must be able to tell.
      this.length = hasNone ? stated : flags & NGHTTP2_FLAG_END_STREAM ? 0 : stated || undefined;
      const size = sizeOf(fields);
      if (size > ORDINARY_HEAD_BYTES) this.headBytes = size;
      this.onBuffered(this.headBytes);
      if (!this.isOver) handler.onHead({ status, headers, length: this.length });
    } catch (error) {
      this.fail(error as Error, 'sent');
    }
    if (this.isOver) return;
    this.body?.read({
      onData: (chunk) => handler.onData(chunk),
      onEnd: (trailers) => {
        this.abort();
        handler.onEnd(trailers);
      },
    });
  }
}
