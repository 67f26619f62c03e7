import type { Socket } from 'node:net';
import { TLSSocket } from 'node:tls';
import { Connection, type ConnectionHandler, HEAD_COST } from '../connection.js';
import { RequestError, type RequestHead } from '../message.js';
import { dateLine, fieldLines, statusLine } from '../serialize.js';
import type { ServerOptions } from '../server.js';
import type { ConnectionLimiter } from './connection-limiter.js';
import { Deadline } from './deadline.js';
import { Http1Exchange } from './http1-exchange.js';
import { PREFACE, RequestQueue } from './request-queue.js';

/** What is read of a request that has been answered. */
const MAX_DISCARDED_BYTES = 64 * 1024 * 1024;
/** No one has been authorized to send those bytes, so each counts for this many of a turn's. */
const DISCARD_COST = 32;

/** One caller's connection. It reads heads, and carries one exchange at a time, in order. */
export class Http1Connection implements ConnectionHandler {
  private readonly connection: Connection;
  private readonly requests = new RequestQueue();
  private readonly deadline: Deadline;
  /** Set until its answer has been sent and its body has been read. */
  private exchange: Http1Exchange | undefined;
  private discardedBytes = 0;
  private isClosing = false;
  private isAwaitingFirstRequest = true;

  constructor(
    readonly socket: Socket,
    tcp: Socket | undefined,
    private readonly address: string,
    private readonly options: ServerOptions,
    private readonly limiter: ConnectionLimiter,
    private readonly turnToHttp2: (connection: Connection) => void,
  ) {
    this.connection = new Connection(socket, tcp);
    this.connection.handler = this;
    this.deadline = new Deadline(options.limits);
    this.deadline.set('head');
    // A handler hears of the end only after the bytes before it, and of nothing once the protocol is switched.
    socket.on('end', () => this.exchange?.onHalfClose()).on('close', () => this.onSocketClose());
  }

  get isIdle(): boolean {
    return !this.exchange && !this.isClosing && !this.requests.isMidHead;
  }

  onBytes(chunk: Buffer, offset: number): number {
    const { exchange } = this;
    if (this.isClosing || exchange?.input === 'closed') {
      this.discard(chunk.length - offset);
      return chunk.length;
    }
    if (!exchange || exchange.input === 'done') return this.onHeadBytes(chunk, offset);
    const isDiscarded = exchange.input === 'unwanted';
    const end = exchange.onBytes(chunk, offset);
    if (isDiscarded) this.discard(end - offset);
    if (exchange === this.exchange && exchange.isFinished) this.afterAnswer(exchange);
    return end;
  }

  onEnd(): void {
    if (!this.exchange) this.close();
    else if (this.exchange.isMidBody && this.exchange.state !== 'ended') this.socket.destroy();
  }

  onDrain(): void {
    if (!this.exchange?.isFinished) this.exchange?.listener?.onDrain();
  }

  onEmpty(): void {
    const { exchange } = this;
    if (exchange?.state !== 'ended') return;
    exchange.finish();
    this.afterAnswer(exchange);
  }

  retire(): void {
    if (this.isIdle) this.socket.destroy();
  }

  /** Called about once a second. */
  sweep(now: number): void {
    this.connection.probe();
    const wait = this.deadline.expired(now);
    if (wait === undefined) return;
    this.deadline.clear();
    if (wait === 'answer' && this.exchange?.state !== 'unanswered') return;
    if (wait !== 'answer' && wait !== 'discard') this.limiter.countClosing(wait);
    if (wait === 'head') this.refuse(new RequestError(408, "the request's head came too slowly"));
    else if (wait === 'body') this.exchange?.failBody(new RequestError(408, 'the body came too slowly'));
    // A slow sender has had its time, so it is not waited for again.
    if (wait !== 'body') this.connection.destroy();
  }

  private get mayTurnToHttp2(): boolean {
    const { socket } = this;
    return this.isAwaitingFirstRequest && (!(socket instanceof TLSSocket) || socket.alpnProtocol === 'h2');
  }

  private onSocketClose(): void {
    const error: NodeJS.ErrnoException | null = this.socket.errored;
    // What the system reports has a code. Anything else was thrown by a bug.
    if (error && error.code === undefined) this.options.onError(error);
    this.limiter.setHeadBytes(this.socket, 0);
    this.exchange?.finish();
  }

  private onHeadBytes(chunk: Buffer, offset: number): number {
    const { requests, connection } = this;
    const end = requests.push(chunk, offset);
    connection.charge((end - offset) * HEAD_COST);
    if (this.exchange) this.limiter.setHeadBytes(this.socket, requests.heldBytes);
    if (!this.exchange) this.serveNext();
    else if (requests.isOverfull) this.limiter.drop(this.socket, 'pipelining');
    else if (!requests.wantsMore) connection.wait();
    return end;
  }

  private discard(bytes: number): void {
    this.discardedBytes += bytes;
    this.connection.charge(bytes * DISCARD_COST);
    if (this.discardedBytes > MAX_DISCARDED_BYTES) this.connection.destroy();
  }

  private serveNext(): void {
    const { requests, deadline } = this;
    const next = requests.shift();
    this.limiter.setHeadBytes(this.socket, requests.heldBytes);
    if (next === PREFACE && this.mayTurnToHttp2) {
      this.turnToHttp2(this.connection);
    } else if (next instanceof RequestError) {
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
    const { connection } = this;
    const exchange = new Http1Exchange(connection, this.deadline, this.address, head);
    this.exchange = exchange;
    this.discardedBytes = 0;
    if (this.isAwaitingFirstRequest) this.limiter.noteFirstRequest(this.socket);
    this.isAwaitingFirstRequest = false;
    exchange.start(this.options);
    const mayReadOn = head.bodyLength === 0 && !exchange.isFinished && exchange.state !== 'switched';
    if (mayReadOn && this.requests.wantsMore) connection.resume();
  }

  private afterAnswer({ isLast, isMidBody }: Http1Exchange): void {
    if (!isMidBody) this.exchange = undefined;
    if (isLast) this.close();
    else if (!isMidBody) this.serveNext();
    else if (this.deadline.wait !== 'discard') this.deadline.set('discard');
  }

  private refuse(error: RequestError): void {
    const { writeBuffer } = this.connection;
    const { headers, body } = this.options.onMalformed(error, this.address);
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
    if (this.deadline.wait !== 'discard') this.deadline.set('discard');
    this.connection.end();
    this.connection.resume();
  }
}
