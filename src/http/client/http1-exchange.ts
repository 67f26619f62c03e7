import {
  type ClientExchange,
  MAX_INTERIM_ANSWERS,
  type Origin,
  type OutgoingRequest,
  type ResponseHandler,
} from '../client.js';
import { type Connection, type ConnectionHandler, TURN_BYTES } from '../connection.js';
import { ConnectionStream } from '../connection-stream.js';
import { hasNoBody, keepsAlive, ORDINARY_HEAD_BYTES, type RawHeaders } from '../message.js';
import { type BodyDecoder, ChunkedDecoder, LengthDecoder } from '../parser/body-decoder.js';
import { HeadReader } from '../parser/head-reader.js';
import { parseResponse, type ResponseLines } from '../parser/heads.js';
import { addBody, fieldLines, lastChunk, requestLine } from '../serialize.js';
import type { Pool } from './pool.js';

const METHODS_WITH_BODY = ['POST', 'PUT', 'PATCH'];
const ANNOUNCED_TIMEOUT = /\btimeout=(\d+)/i;

/** One request and its answer. It releases the connection that it is given only if nothing about it is in doubt. */
export class Http1Exchange implements ClientExchange, ConnectionHandler {
  /** Set while the request is on it. */
  private connection: Connection | undefined;
  private readonly heads = new HeadReader();
  private head: ResponseLines | undefined;
  private body: BodyDecoder | undefined;
  private unsentHead: string;
  private readonly isLast: boolean;
  private isRequestWhole: boolean;
  private mayBeStale = false;
  private isAborted = false;
  private interimAnswers = 0;
  private meteredBytes = 0;

  constructor(
    private readonly origin: Origin,
    private readonly request: OutgoingRequest,
    private readonly handler: ResponseHandler,
    private readonly pool: Pool,
  ) {
    const { method, bodyLength, upgrade } = request;
    this.isRequestWhole = bodyLength === 0;
    // A server that ignores the body of a GET would read it as the next request, and some send a body for a HEAD.
    this.isLast =
      method === 'HEAD' || upgrade !== undefined || (bodyLength !== 0 && !METHODS_WITH_BODY.includes(method));
    // Now, so that a head that cannot be written costs no connection.
    this.unsentHead = this.headText();
  }

  start(connection: Connection, isReused: boolean): void {
    if (this.isAborted) {
      connection.destroy();
      return;
    }
    this.connection = connection;
    this.mayBeStale = isReused;
    connection.handler = this;
    connection.setMeter(this.handler);
    connection.writeBuffer.addText(this.unsentHead);
    this.unsentHead = '';
    connection.writeBuffer.commit();
    connection.resume();
    if (!this.isRequestWhole && this.connection) this.handler.onWritable(this);
  }

  onConnectError(error: Error): void {
    if (!this.isAborted) this.handler.onError(error, 'connecting');
  }

  write(chunk: Buffer): boolean {
    const { connection } = this;
    if (!connection) return true;
    // The rest can wait, unread, for the answer or the close that is about to be read.
    if (connection.writeError) return false;
    addBody(connection.writeBuffer, chunk, this.request.bodyLength === undefined);
    return connection.writeBuffer.commit();
  }

  end(trailers?: RawHeaders): void {
    this.isRequestWhole = true;
    if (this.request.bodyLength !== undefined) return;
    this.connection?.writeBuffer.addText(lastChunk(trailers));
    this.connection?.writeBuffer.commit();
  }

  resume(): void {
    this.connection?.resume();
  }

  abort(): void {
    this.isAborted = true;
    const connection = this.detach();
    if (connection?.resetsOnDestroy) connection.reset();
    else connection?.socket.destroy();
  }

  onBytes(chunk: Buffer, offset: number): number {
    this.mayBeStale = false;
    try {
      const next = this.body ? this.readBody(this.body, chunk, offset) : this.readHead(chunk, offset);
      if (this.body?.isDone) this.finish(next === chunk.length);
      return next;
    } catch (error) {
      // The handler may have thrown at the answer's end, when the connection is no longer this exchange's.
      if (this.connection) this.fail(error as Error);
      else if (!this.isAborted) this.handler.onError(error as Error, 'sent');
      return chunk.length;
    }
  }

  onEnd(): void {
    this.onClose(this.connection?.writeError);
  }

  onClose(error: Error | undefined): void {
    const { head, body } = this;
    const endsAtClose =
      head && !head.isChunked && head.length === undefined && !this.connection?.hasUnreadBytes;
    // A server that refuses a body resets the connection by closing it, though its answer is whole.
    const isRefusal = head !== undefined && head.status >= 400 && this.request.bodyLength !== 0;
    if (endsAtClose && (!error || isRefusal)) this.finish(false);
    else
      this.fail(
        error ?? new Error(`the connection was closed before the ${body ? "answer's end" : 'answer'}`),
      );
  }

  onDrain(): void {
    this.handler.onDrain();
  }

  private headText(): string {
    const { method, target, headers, bodyLength, upgrade } = this.request;
    let text = `${requestLine(method, target)}Host: ${this.origin.authority}\r\n${fieldLines(headers)}`;
    if (bodyLength === undefined) text += 'Transfer-Encoding: chunked\r\n';
    else if (bodyLength > 0 || METHODS_WITH_BODY.includes(method))
      text += `Content-Length: ${bodyLength}\r\n`;
    if (upgrade !== undefined)
      return `${text}${fieldLines(['Connection', 'upgrade', 'Upgrade', upgrade])}\r\n`;
    return text + (this.isLast ? 'Connection: close\r\n\r\n' : 'Connection: keep-alive\r\n\r\n');
  }

  private readHead(chunk: Buffer, offset: number): number {
    const end = this.heads.push(chunk, offset);
    const head = end < 0 ? undefined : parseResponse(this.heads.take());
    this.meterHead(head?.size ?? this.heads.heldBytes);
    // The meter may have ended the call.
    if (!head || !this.connection) return chunk.length;
    if (head.status === 101) this.switchProtocols(head);
    else if (head.status >= 200) this.beginBody(head);
    else if (++this.interimAnswers > MAX_INTERIM_ANSWERS)
      throw new Error(`over ${MAX_INTERIM_ANSWERS} interim answers`);
    return end;
  }

  private meterHead(size: number): void {
    const delta = (size > ORDINARY_HEAD_BYTES ? size : 0) - this.meteredBytes;
    this.meteredBytes += delta;
    if (delta !== 0) this.handler.onBuffered(delta);
  }

  private switchProtocols(head: ResponseLines): void {
    if (this.request.upgrade === undefined || !head.headers.first('upgrade'))
      throw new Error('a 101 that was not asked for, or that names no protocol');
    const connection = this.detach();
    if (connection) this.handler.onUpgrade(head, new ConnectionStream(connection));
  }

  /** RFC 9112, section 6.3. */
  private beginBody(head: ResponseLines): void {
    const hasNone = hasNoBody(this.request.method, head.status);
    this.head = head;
    this.body =
      head.isChunked && !hasNone
        ? new ChunkedDecoder()
        : new LengthDecoder(hasNone ? 0 : (head.length ?? Infinity));
    this.handler.onHead(head);
  }

  private readBody(body: BodyDecoder, chunk: Buffer, offset: number): number {
    const next = body.push(chunk, offset);
    if (next < chunk.length && !body.isDone) this.connection?.charge(TURN_BYTES);
    const data = body.take();
    if (data.length > 0 && !this.handler.onData(data) && !body.isDone) this.connection?.pause();
    return next;
  }

  private finish(nothingFollows: boolean): void {
    const connection = this.detach();
    if (!connection || !this.head) return;
    const { headers } = this.head;
    if (nothingFollows && this.isReusable(connection, this.head)) {
      const seconds = ANNOUNCED_TIMEOUT.exec(headers.first('keep-alive') ?? '')?.[1];
      this.pool.release(this.origin.key, connection, seconds === undefined ? undefined : Number(seconds));
    } else {
      connection.socket.destroy();
    }
    this.handler.onEnd(this.body?.trailers);
  }

  private isReusable(
    connection: Connection,
    { status, version, headers, length, isChunked }: ResponseLines,
  ): boolean {
    const isRequestSent = this.isRequestWhole && connection.writeBuffer.isEmpty && !connection.writeError;
    // Such an answer has no body, but its server may think otherwise.
    const claimsBody = (status === 204 || status === 304) && (isChunked || (length ?? 0) > 0);
    return (
      isRequestSent &&
      !this.isLast &&
      !claimsBody &&
      !connection.hasUnreadBytes &&
      keepsAlive(version, headers)
    );
  }

  private fail(error: Error): void {
    const connection = this.detach();
    if (!connection) return;
    connection.socket.destroy();
    this.handler.onError(error, this.mayBeStale ? 'stale' : 'sent');
  }

  private detach(): Connection | undefined {
    const { connection } = this;
    this.connection = undefined;
    if (connection) connection.handler = undefined;
    this.meterHead(0);
    return connection;
  }
}
