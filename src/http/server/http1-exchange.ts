import type { ByteStream } from '../byte-stream.js';
import { keepsAlive, type RawHeaders, type Reader, type RequestHead } from '../message.js';
import { addBody, dateLine, fieldLines, LAST_CHUNK, statusLine } from '../serialize.js';
import type { Exchange, ExchangeListener } from '../server.js';
import type { WriteBuffer } from '../write-buffer.js';
import type { ServerConnection } from './http1-connection.js';

/** Writes one answer. Once that is over it does nothing, since the connection may be serving the next request. */
export class ServerExchange implements Exchange {
  listener: ExchangeListener | undefined;
  /** `ended`: all is written. `closed`: all is sent, or never will be. */
  state: 'unanswered' | 'answering' | 'ended' | 'closed' = 'unanswered';
  /** Whether the connection closes after this answer. */
  isLast: boolean;
  private framing: 'none' | 'length' | 'chunks' | 'close' = 'none';
  private unwritten = 0;
  private awaitsContinue: boolean;

  constructor(
    private readonly connection: ServerConnection,
    private readonly writeBuffer: WriteBuffer,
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

  get address(): string {
    return this.connection.address;
  }

  get isSecure(): boolean {
    return this.connection.isSecure;
  }

  get isWritable(): boolean {
    return this.state !== 'closed' && this.connection.socket.writable;
  }

  get isFinished(): boolean {
    return this.state === 'closed';
  }

  sendContinue(): void {
    if (!this.awaitsContinue || this.state !== 'unanswered') return;
    this.awaitsContinue = false;
    this.writeBuffer.addText(`${statusLine(100)}\r\n`);
    this.writeBuffer.commit();
  }

  readBody(reader: Reader, mayIdle: boolean): void {
    if (this.isServing) this.connection.readBody(reader, mayIdle);
  }

  resumeBody(): void {
    if (this.isServing) this.connection.resumeBody();
  }

  closeAfterResponse(): void {
    this.isLast = true;
  }

  respond(status: number, headers: RawHeaders, body: Buffer): void {
    if (this.state !== 'unanswered') return;
    // The rest of such a body is then thrown away unparsed, which costs next to nothing.
    if (this.head.bodyLength === undefined && this.connection.isMidBody) this.isLast = true;
    this.writeHead(status, headers, body.length);
    if (this.framing !== 'none') this.writeBuffer.add(body);
    this.unwritten = 0;
    this.connection.limitTimeToRead();
    this.end();
  }

  writeHead(status: number, headers: RawHeaders, length: number | undefined): void {
    if (this.state !== 'unanswered') return;
    const { method, version } = this.head;
    let text = statusLine(status) + fieldLines(headers) + dateLine(headers);
    if (method === 'HEAD' || status === 204 || status === 304) this.framing = 'none';
    else this.framing = length !== undefined ? 'length' : version === '1.1' ? 'chunks' : 'close';
    // A body that was never invited may or may not come (RFC 9110, section 10.1.1).
    if (this.framing === 'close' || (this.awaitsContinue && this.connection.isMidBody)) this.isLast = true;

    if (length !== undefined && status !== 204) text += `Content-Length: ${length}\r\n`;
    if (this.framing === 'chunks') text += 'Transfer-Encoding: chunked\r\n';
    this.writeBuffer.addText(
      text + (this.isLast ? 'Connection: close\r\n\r\n' : 'Connection: keep-alive\r\n\r\n'),
    );
    this.unwritten = this.framing === 'length' ? (length as number) : 0;
    this.state = 'answering';
  }

  flushHead(): void {
    if (this.state === 'answering') this.writeBuffer.commit();
  }

  write(chunk: Buffer): boolean {
    if (this.state !== 'answering' || this.framing === 'none') return true;
    if (this.framing === 'length') this.unwritten -= chunk.length;
    if (this.unwritten < 0) throw new Error('the body is longer than its head says');
    addBody(this.writeBuffer, chunk, this.framing === 'chunks');
    return this.writeBuffer.commit();
  }

  end(): void {
    if (this.state !== 'answering') return;
    if (this.unwritten > 0) {
      this.abort();
      return;
    }
    this.state = 'ended';
    if (this.framing === 'chunks') this.writeBuffer.addText(LAST_CHUNK);
    this.connection.endResponse();
  }

  abort(): void {
    // HTTP/1.0 ends a body by closing, so only a reset can show that this one is not whole.
    if (this.state !== 'closed') this.connection.abort(this.head.version === '1.0');
  }

  switchProtocols(headers: RawHeaders): ByteStream {
    this.writeBuffer.addText(`${statusLine(101)}${fieldLines(headers)}\r\n`);
    this.writeBuffer.commit();
    this.state = 'answering';
    return this.connection.switchProtocols();
  }

  private get isServing(): boolean {
    return this.state === 'unanswered' || this.state === 'answering';
  }
}
