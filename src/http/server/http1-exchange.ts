import { TLSSocket } from 'node:tls';
import { ByteCollector } from '../../support/byte-collector.js';
import type { ByteStream } from '../byte-stream.js';
import { type Connection, TURN_BYTES } from '../connection.js';
import { ConnectionStream } from '../connection-stream.js';
import {
  hasNoBody,
  keepsAlive,
  type RawHeaders,
  type Reader,
  type RequestError,
  type RequestHead,
} from '../message.js';
import { type BodyDecoder, ChunkedDecoder, LengthDecoder } from '../parser/body-decoder.js';
import { addBody, dateLine, fieldLines, lastChunk, statusLine } from '../serialize.js';
import type { Exchange, ExchangeListener, ServerOptions } from '../server.js';
import type { Deadline } from './deadline.js';
import { asRequestError } from './request-queue.js';

/** What may be sent ahead of an upgrade's 101. */
const MAX_EARLY_BYTES = 256 * 1024;

/** Reads one request's body and writes its answer. After that, the connection may be serving the next request. */
export class Http1Exchange implements Exchange {
  listener: ExchangeListener | undefined;
  /** `ended`: all is written. `closed`: all is sent, or never will be. */
  state: 'unanswered' | 'answering' | 'switched' | 'ended' | 'closed' = 'unanswered';
  /** Whether the connection closes after this answer. */
  isLast: boolean;
  private framing: 'none' | 'length' | 'chunks' | 'close' = 'none';
  private unwritten = 0;
  private awaitsContinue: boolean;
  /** Set until all of it has been read. With no `reader`, it is discarded. */
  private body: BodyDecoder | undefined;
  private reader: Reader | undefined;
  private mayBodyIdle = false;
  private early: ByteCollector | undefined;
  private isInputClosed = false;

  constructor(
    private readonly connection: Connection,
    private readonly deadline: Deadline,
    readonly address: string,
    readonly head: RequestHead,
  ) {
    const { method, version, headers, upgrade } = head;
    // What follows a request to switch is not HTTP, whatever the answer is.
    this.isLast = !keepsAlive(version, headers) || upgrade !== undefined || method === 'CONNECT';
    this.awaitsContinue = version === '1.1' && upgrade === undefined && headers.first('expect') !== undefined;
  }

  get socket(): object {
    return this.connection.socket;
  }

  get isSecure(): boolean {
    return this.connection.socket instanceof TLSSocket;
  }

  get isWritable(): boolean {
    return this.state !== 'closed' && this.connection.socket.writable;
  }

  get isFinished(): boolean {
    return this.state === 'closed';
  }

  get isMidBody(): boolean {
    return this.body !== undefined;
  }

  /** What the next bytes are to it. `done`: the next request's. `closed`: not HTTP at all. */
  get input(): 'wanted' | 'unwanted' | 'done' | 'closed' {
    if (this.isInputClosed) return 'closed';
    if (this.body) return this.reader ? 'wanted' : 'unwanted';
    return this.early ? 'wanted' : 'done';
  }

  start(server: Pick<ServerOptions, 'onRequest'>): void {
    const { connection } = this;
    const { bodyLength, upgrade } = this.head;
    if (connection.socket.readableEnded) this.deadline.set('answer');
    else this.deadline.clear();
    if (bodyLength !== 0) {
      this.body = bodyLength === undefined ? new ChunkedDecoder() : new LengthDecoder(bodyLength);
      connection.wait();
    }
    server.onRequest(this);
    if (this.isFinished) return;
    connection.setMeter(this.listener);
    if (upgrade === undefined || bodyLength !== 0 || this.state === 'switched') return;
    // Read and held, since an unread socket does not show that its caller has left.
    this.early = new ByteCollector(this.listener);
    if (connection.socket.readableEnded) connection.socket.destroy();
  }

  /** Gives the offset that it has read up to. */
  onBytes(chunk: Buffer, offset: number): number {
    const { body, early } = this;
    if (body) return this.onBodyBytes(body, chunk, offset);
    if (early && early.length + chunk.length - offset <= MAX_EARLY_BYTES)
      early.append(chunk.subarray(offset));
    else this.connection.socket.destroy();
    return chunk.length;
  }

  onHalfClose(): void {
    if (!this.isServing) return;
    // A caller that half-closes does so at the end of its request, and not in the middle of the answer.
    if (this.state === 'answering' || this.early) this.connection.socket.destroy();
    else this.deadline.set('answer');
  }

  /** Where the next request would begin is unknown now, so there can be none. */
  failBody(error: RequestError): void {
    this.isInputClosed = this.isLast = true;
    this.reader = undefined;
    if (!this.isFinished) this.listener?.onRequestError(error);
  }

  /** The answer has been sent, or the connection has closed. */
  finish(): void {
    if (this.isFinished) return;
    this.state = 'closed';
    this.reader = undefined;
    this.early?.take();
    this.connection.setMeter(undefined);
    this.listener?.onClose();
  }

  sendContinue(): void {
    if (!this.awaitsContinue || this.state !== 'unanswered') return;
    this.awaitsContinue = false;
    this.connection.writeBuffer.addText(`${statusLine(100)}\r\n`);
    this.connection.writeBuffer.commit();
  }

  readBody(reader: Reader, mayIdle: boolean): void {
    if (!this.isServing) return;
    if (!this.body) {
      reader.onEnd();
      return;
    }
    this.reader = reader;
    this.mayBodyIdle = mayIdle;
    this.resumeBody();
  }

  resumeBody(): void {
    if (!this.isServing || !this.reader) return;
    if (!this.mayBodyIdle) this.deadline.startBody();
    this.connection.resume();
  }

  closeAfterResponse(): void {
    this.isLast = true;
  }

  respond(status: number, headers: RawHeaders, body: Buffer): void {
    if (this.state !== 'unanswered') return;
    // The rest of such a body is then thrown away unparsed, which costs next to nothing.
    if (this.head.bodyLength === undefined && this.isMidBody) this.isLast = true;
    this.writeHead(status, headers, body.length);
    if (this.framing !== 'none') this.connection.writeBuffer.add(body);
    this.unwritten = 0;
    this.deadline.set('reader');
    this.end();
  }

  writeHead(status: number, headers: RawHeaders, length: number | undefined): void {
    if (this.state !== 'unanswered') return;
    const { method, version } = this.head;
    let text = statusLine(status) + fieldLines(headers) + dateLine(headers);
    if (hasNoBody(method, status)) this.framing = 'none';
    else this.framing = length !== undefined ? 'length' : version === '1.1' ? 'chunks' : 'close';
    // A body that was never invited may or may not come (RFC 9110, section 10.1.1).
    if (this.framing === 'close' || (this.awaitsContinue && this.isMidBody)) this.isLast = true;

    if (length !== undefined && status !== 204) text += `Content-Length: ${length}\r\n`;
    if (this.framing === 'chunks') text += 'Transfer-Encoding: chunked\r\n';
    this.connection.writeBuffer.addText(
      text + (this.isLast ? 'Connection: close\r\n\r\n' : 'Connection: keep-alive\r\n\r\n'),
    );
    this.unwritten = this.framing === 'length' ? (length as number) : 0;
    this.state = 'answering';
  }

  flushHead(): void {
    if (this.state === 'answering') this.connection.writeBuffer.commit();
  }

  write(chunk: Buffer): boolean {
    if (this.state !== 'answering' || this.framing === 'none') return true;
    if (this.framing === 'length') this.unwritten -= chunk.length;
    if (this.unwritten < 0) throw new Error('the body is longer than its head says');
    addBody(this.connection.writeBuffer, chunk, this.framing === 'chunks');
    return this.connection.writeBuffer.commit();
  }

  end(trailers?: RawHeaders): void {
    if (this.state !== 'answering') return;
    if (this.unwritten > 0) {
      this.abort();
      return;
    }
    this.state = 'ended';
    const { connection } = this;
    if (this.framing === 'chunks') connection.writeBuffer.addText(lastChunk(trailers));
    this.reader = undefined;
    this.deadline.stopBody();
    // A caller may send all of its body before it reads any of the answer.
    if (this.isLast) this.isInputClosed = true;
    if (this.body || this.isLast) connection.resume();
    if (connection.writeBuffer.isEmpty) connection.onEmpty();
    else connection.writeBuffer.commit();
  }

  abort(): void {
    if (this.isFinished) return;
    // HTTP/1.0 ends a body by closing, so only a reset can show that this one is not whole.
    if (this.head.version === '1.0') this.connection.reset();
    else this.connection.destroy();
  }

  switchProtocols(headers: RawHeaders): ByteStream {
    this.connection.writeBuffer.addText(`${statusLine(101)}${fieldLines(headers)}\r\n`);
    this.connection.writeBuffer.commit();
    this.state = 'switched';
    this.deadline.clear();
    const early = this.early?.take();
    this.early = undefined;
    return new ConnectionStream(this.connection, early);
  }

  private get isServing(): boolean {
    return this.state === 'unanswered' || this.state === 'answering';
  }

  private onBodyBytes(body: BodyDecoder, chunk: Buffer, offset: number): number {
    let end: number;
    try {
      end = body.push(chunk, offset);
    } catch (error) {
      this.failBody(asRequestError(error));
      return chunk.length;
    }
    if (end < chunk.length && !body.isDone) this.connection.charge(TURN_BYTES);
    const data = body.take();
    this.deadline.credit(data.length);
    if (body.isDone) this.body = undefined;

    const isFull = data.length > 0 && this.reader?.onData(data) === false;
    // The reader may have ended the answer meanwhile.
    const { reader } = this;
    if (!reader || !(isFull || body.isDone)) return end;
    // A pause is the reader's, so it does not count against the caller.
    this.deadline.stopBody();
    if (body.isDone) {
      this.reader = undefined;
      reader.onEnd(body.trailers);
    } else {
      this.connection.pause();
    }
    return end;
  }
}
