import type { Socket } from 'node:net';
import { TLSSocket } from 'node:tls';
import { ByteCollector } from '../../support/byte-collector.js';
import type { ByteStream } from '../byte-stream.js';
import { Connection, type ConnectionHandler, TURN_BYTES } from '../connection.js';
import { ConnectionStream } from '../connection-stream.js';
import { type Reader, RequestError, type RequestHead } from '../message.js';
import { type BodyDecoder, ChunkedDecoder, LengthDecoder } from '../parser/body-decoder.js';
import { dateLine, fieldLines, statusLine } from '../serialize.js';
import { Deadline } from './deadline.js';
import { ServerExchange } from './http1-exchange.js';
import type { ConnectionOwner } from './owner.js';
import { asRequestError, RequestQueue } from './request-queue.js';

/** What may be sent ahead of an upgrade's 101. */
const MAX_EARLY_BYTES = 256 * 1024;
/** What is read of a request that has been answered. */
const MAX_DISCARDED_BYTES = 64 * 1024 * 1024;
/** No one has been authorized to send those bytes, so each counts for this many of a turn's. */
const DISCARD_COST = 32;
/** Parsing costs more than copying does. */
const HEAD_COST = 32;

/** One caller's connection: its requests, one at a time and in order. */
export class ServerConnection implements ConnectionHandler {
  readonly isSecure: boolean;
  private readonly connection: Connection;
  private readonly requests = new RequestQueue();
  private readonly deadline: Deadline;
  private exchange: ServerExchange | undefined;
  /** Set until all of the request's body has been read. With no `reader`, it is discarded. */
  private body: BodyDecoder | undefined;
  private reader: Reader | undefined;
  private mayBodyIdle = false;
  private early: ByteCollector | undefined;
  private discardedBytes = 0;
  /** Nothing more that comes is HTTP. */
  private isClosing = false;
  private isProven = false;

  constructor(
    readonly socket: Socket,
    tcp: Socket | undefined,
    readonly address: string,
    private readonly owner: ConnectionOwner,
  ) {
    this.isSecure = socket instanceof TLSSocket;
    this.connection = new Connection(socket, tcp);
    this.connection.handler = this;
    this.deadline = new Deadline(owner.options.limits);
    this.deadline.set('head');
    // The handler hears of the end only after the bytes before it, which may be waiting for a decision.
    socket.on('end', () => this.onHalfClose());
  }

  get isIdle(): boolean {
    return !this.exchange && !this.body && !this.isClosing && !this.requests.isMidHead;
  }

  get isMidBody(): boolean {
    return this.body !== undefined;
  }

  onBytes(chunk: Buffer, offset: number): number {
    if (this.isClosing) this.discard(chunk.length - offset);
    else if (this.body) return this.onBodyBytes(this.body, chunk, offset);
    else if (!this.early) return this.onHeadBytes(chunk, offset);
    else if (this.early.length + chunk.length - offset > MAX_EARLY_BYTES) this.socket.destroy();
    else this.early.append(chunk.subarray(offset));
    return chunk.length;
  }

  onEnd(): void {
    if (this.body && this.exchange?.state !== 'ended') this.socket.destroy();
    else if (!this.exchange) this.close();
  }

  onDrain(): void {
    this.exchange?.listener?.onDrain();
  }

  onEmpty(): void {
    if (this.exchange?.state === 'ended') this.finishExchange(this.exchange);
  }

  onClose(error: NodeJS.ErrnoException | undefined): void {
    // What the system reports has a code. Anything else was thrown by a bug.
    if (error && error.code === undefined) this.owner.options.onError(error);
    this.early?.take();
    this.owner.onClosed(this);
    if (this.exchange) this.closeExchange(this.exchange);
  }

  /** Called about once a second. */
  sweep(now: number): void {
    this.connection.probe();
    const wait = this.deadline.expired(now);
    if (wait === undefined) return;
    this.deadline.clear();
    if (wait === 'answer' && this.exchange?.state !== 'unanswered') return;
    if (wait !== 'answer' && wait !== 'discard') this.owner.onLimit(wait);
    if (wait === 'head') this.refuse(new RequestError(408, "the request's head came too slowly"));
    else if (wait === 'body') this.failBody(new RequestError(408, 'the body came too slowly'));
    // A slow sender has had its time, so it is not waited for again.
    if (wait !== 'body') this.connection.destroy();
  }

  readBody(reader: Reader, mayIdle: boolean): void {
    if (!this.body) {
      reader.onEnd();
      return;
    }
    this.reader = reader;
    this.mayBodyIdle = mayIdle;
    this.resumeBody();
  }

  resumeBody(): void {
    if (!this.reader) return;
    if (!this.mayBodyIdle && this.deadline.wait === undefined) this.deadline.set('body');
    this.connection.resume();
  }

  limitTimeToRead(): void {
    this.deadline.set('reader');
  }

  endResponse(): void {
    this.reader = undefined;
    if (this.deadline.wait === 'body') this.deadline.clear();
    // A caller may send all of its body before it reads any of the answer.
    if (this.exchange?.isLast) this.isClosing = true;
    if (this.body || this.isClosing) this.connection.resume();
    if (this.connection.writeBuffer.isEmpty) this.onEmpty();
    else this.connection.writeBuffer.commit();
  }

  abort(mustReset: boolean): void {
    if (mustReset) this.connection.reset();
    else this.connection.destroy();
  }

  switchProtocols(): ByteStream {
    const early = this.early?.take();
    this.early = undefined;
    this.deadline.clear();
    return new ConnectionStream(this.connection, early, this);
  }

  private onHeadBytes(chunk: Buffer, offset: number): number {
    const { requests, connection } = this;
    const end = requests.push(chunk, offset);
    connection.charge((end - offset) * HEAD_COST);
    if (this.exchange) this.owner.heads.set(this.socket, requests.heldBytes);
    if (!this.exchange) this.serveNext();
    else if (requests.isOverfull) {
      this.owner.onLimit('pipelining');
      this.socket.destroy();
    } else if (!requests.wantsMore) connection.wait();
    return end;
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

    if (!this.reader) this.discard(end - offset);
    else if (data.length > 0 && !this.reader.onData(data) && this.reader && this.body) this.pauseBody();
    if (body.isDone) this.endBody();
    return end;
  }

  /** The wait is the reader's, so it does not count against the caller. */
  private pauseBody(): void {
    if (this.deadline.wait === 'body') this.deadline.clear();
    this.connection.pause();
  }

  private endBody(): void {
    const { reader } = this;
    this.reader = undefined;
    if (this.deadline.wait === 'body') this.deadline.clear();
    reader?.onEnd();
    if (!this.exchange && !this.isClosing) this.serveNext();
  }

  /** Where the next request would begin is unknown now, so there can be none. */
  private failBody(error: RequestError): void {
    const { exchange } = this;
    this.isClosing = true;
    this.reader = undefined;
    exchange?.closeAfterResponse();
    if (exchange) exchange.listener?.onRequestError(error);
    else this.close();
  }

  private discard(bytes: number): void {
    this.discardedBytes += bytes;
    this.connection.charge(bytes * DISCARD_COST);
    if (this.discardedBytes > MAX_DISCARDED_BYTES) this.connection.destroy();
  }

  private onHalfClose(): void {
    const { exchange } = this;
    // After a switch, a half-close is the new protocol's to handle.
    if (!exchange || this.connection.handler !== this || exchange.state === 'ended') return;
    // A caller that half-closes does so at the end of its request, and not in the middle of the answer.
    if (exchange.state === 'answering' || this.early) this.socket.destroy();
    else this.deadline.set('answer');
  }

  private serveNext(): void {
    const { requests, deadline } = this;
    const next = requests.shift();
    this.owner.heads.set(this.socket, requests.heldBytes);
    if (next instanceof RequestError) {
      this.refuse(next);
    } else if (next) {
      this.serve(next);
    } else if (this.socket.readableEnded && !this.connection.hasUnreadBytes) {
      this.close();
    } else {
      if (deadline.wait !== 'head') deadline.set(requests.isMidHead ? 'head' : 'idle');
      this.connection.resume();
    }
  }

  private serve(head: RequestHead): void {
    const { connection, owner } = this;
    const { bodyLength } = head;
    const exchange = new ServerExchange(this, connection.writeBuffer, head);
    this.exchange = exchange;
    this.discardedBytes = 0;
    if (this.socket.readableEnded) this.deadline.set('answer');
    else this.deadline.clear();
    if (bodyLength !== 0) {
      this.body = bodyLength === undefined ? new ChunkedDecoder() : new LengthDecoder(bodyLength);
      connection.wait();
    }
    if (!this.isProven) owner.onProven(this);
    this.isProven = true;

    owner.options.onRequest(exchange);
    if (this.exchange !== exchange) return;
    connection.setMeter(exchange.listener);
    if (bodyLength !== 0 || connection.handler !== this) return;
    // Read and held, since an unread socket does not show that its caller has left.
    if (head.upgrade !== undefined) this.early = new ByteCollector(exchange.listener);
    if (this.early && this.socket.readableEnded) this.socket.destroy();
    if (this.requests.wantsMore) connection.resume();
  }

  private finishExchange(exchange: ServerExchange): void {
    this.connection.setMeter(undefined);
    this.closeExchange(exchange);
    if (exchange.isLast) this.close();
    else if (this.body) this.deadline.set('discard');
    else this.serveNext();
  }

  private closeExchange(exchange: ServerExchange): void {
    this.exchange = this.reader = undefined;
    exchange.state = 'closed';
    exchange.listener?.onClose();
  }

  private refuse(error: RequestError): void {
    const { writeBuffer } = this.connection;
    const { headers, body } = this.owner.options.onMalformed(error, this.address);
    const framing = `Content-Length: ${body.length}\r\nConnection: close\r\n\r\n`;
    writeBuffer.addText(statusLine(error.status) + fieldLines(headers) + dateLine(headers) + framing);
    writeBuffer.add(body);
    writeBuffer.commit();
    this.close();
  }

  /**
   * In stages. Closing a socket that has unread bytes resets it, and a caller who is still sending would see
   * that reset in place of the answer (RFC 9112, section 9.6).
   */
  private close(): void {
    this.isClosing = true;
    this.early?.take();
    if (this.deadline.wait !== 'discard') this.deadline.set('discard');
    this.connection.end();
    this.connection.resume();
  }
}
