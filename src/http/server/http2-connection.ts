import {
  constants,
  type IncomingHttpHeaders,
  performServerHandshake,
  type ServerHttp2Session,
  type ServerHttp2Stream,
} from 'node:http2';
import type { Socket } from 'node:net';
import { clock } from '../../support/clock.js';
import { type Connection, HEAD_COST } from '../connection.js';
import { sizeOf } from '../http2/fields.js';
import { PREFACE_LINE, PREFACE_REST_BYTES, SHUTDOWN_NOTICE } from '../http2/frames.js';
import { MAX_RESETS, SESSION_BYTES, SESSION_OPTIONS, SessionSocket } from '../http2/session-socket.js';
import { SharedMeter } from '../http2/shared-meter.js';
import { HeaderList, ORDINARY_HEAD_BYTES, RequestError, type RequestHead } from '../message.js';
import type { ServerOptions } from '../server.js';
import type { ConnectionLimiter } from './connection-limiter.js';
import { Deadline, type Wait } from './deadline.js';
import { type Carrier, Http2Exchange } from './http2-exchange.js';
import { requestHeadOf } from './http2-head.js';
import { asRequestError } from './request-queue.js';

/** What a stream holds, beyond its head. */
const STREAM_BYTES = 6 * 1024;
const RESETS_FORGIVEN_PER_SWEEP = 20;
/** How long the caller may still start streams, once it has been asked not to. */
const NOTICE_MS = 1000;

/** One caller's connection, after the start of its preface. It carries many exchanges at once. */
export class Http2Connection implements Carrier {
  readonly socket: Socket;
  private readonly transport: SessionSocket;
  private readonly session: ServerHttp2Session;
  private readonly exchanges = new Set<Http2Exchange>();
  /** Its payers are the exchanges that are calls. */
  private readonly meter = new SharedMeter<Http2Exchange>(SESSION_BYTES);
  private readonly deadline: Deadline;
  private resets = 0;
  private isAwaitingFirstRequest = true;
  /** When it takes no more streams. */
  private closeAt: number | undefined;

  constructor(
    private readonly connection: Connection,
    readonly address: string,
    private readonly options: ServerOptions,
    private readonly limiter: ConnectionLimiter,
  ) {
    this.socket = connection.socket;
    this.deadline = new Deadline(options.limits);
    this.deadline.set('head');
    this.transport = new SessionSocket(connection, this, PREFACE_REST_BYTES);
    this.transport.push(`${PREFACE_LINE}\r\n`);
    this.session = this.transport.carry(performServerHandshake(this.transport, SESSION_OPTIONS));
    this.session.on('stream', (stream, pseudo, _flags, fields: string[] = []) => {
      try {
        this.onStream(stream as ServerHttp2Stream, pseudo, fields);
      } catch (error) {
        this.onBug(error as Error);
        connection.destroy();
      }
    });
    this.socket.on('close', () => this.noteIfIdle());
    this.noteIfIdle();
  }

  get isIdle(): boolean {
    return this.exchanges.size === 0 && !this.transport.isMidHead;
  }

  /** In two steps, so that a request which is on its way is served and not refused (RFC 9113, section 6.8). */
  retire(): void {
    if (this.closeAt !== undefined || this.transport.lastServedId !== undefined || this.session.destroyed)
      return;
    this.closeAt = clock.now() + NOTICE_MS;
    this.transport.sendFrame(SHUTDOWN_NOTICE);
  }

  evict(): void {
    this.limiter.countClosing('evicted');
    // The session may be in the middle of a write.
    process.nextTick(() => this.transport.close());
  }

  /** Called about once a second. */
  sweep(now: number): void {
    const { deadline, limiter } = this;
    this.transport.sweep();
    this.resets = Math.max(0, this.resets - RESETS_FORGIVEN_PER_SWEEP);
    for (const exchange of this.exchanges) {
      const wait = exchange.sweep(now);
      if (wait === 'body' || wait === 'reader') limiter.countClosing(wait);
    }
    if (now >= (this.closeAt ?? Infinity)) this.transport.goAway();
    const { awaited } = this;
    if (awaited === undefined) deadline.clear();
    else if (awaited !== deadline.wait) deadline.set(awaited);
    const wait = deadline.expired(now);
    if (wait === 'head' || wait === 'idle') limiter.countClosing(wait);
    if (wait !== undefined) this.transport.close();
  }

  noteStart(): void {
    this.transport.addWaiting(-1);
  }

  release(exchange: Http2Exchange): void {
    if (this.meter.delete(exchange)) this.onBuffered(STREAM_BYTES + exchange.head.size);
  }

  onBuffered(deltaBytes: number): void {
    this.meter.onBuffered(deltaBytes);
    this.noteIfIdle();
  }

  onResets(count: number): void {
    this.resets += count;
    if (this.resets <= MAX_RESETS || this.closeAt !== undefined) return;
    this.limiter.countClosing('resets');
    this.retire();
  }

  onBug(error: Error): void {
    this.options.onError(error);
  }

  private get awaited(): Wait | undefined {
    if (this.transport.writableEnded) return 'discard';
    if (this.isAwaitingFirstRequest || this.transport.isMidHead) return 'head';
    return this.exchanges.size === 0 ? 'idle' : undefined;
  }

  private onStream(stream: ServerHttp2Stream, pseudo: IncomingHttpHeaders, fields: readonly string[]): void {
    this.transport.follow(stream.on('error', ignore));
    const size = sizeOf(fields);
    // Its frame has been charged for, but may have been tiny.
    if (size > ORDINARY_HEAD_BYTES) this.connection.charge(size * HEAD_COST);
    // It was reset in the read that brought it, or a GOAWAY tells its caller to send it again.
    if (stream.closed || stream.destroyed || (stream.id ?? 0) > (this.transport.lastServedId ?? Infinity)) {
      stream.close(constants.NGHTTP2_REFUSED_STREAM);
      stream.destroy();
      return;
    }
    if (this.isAwaitingFirstRequest) this.limiter.noteFirstRequest(this.socket);
    this.isAwaitingFirstRequest = false;
    this.deadline.clear();

    const head = readHead(pseudo, fields, size, !stream.endAfterHeaders);
    const isMalformed = head instanceof RequestError;
    const deadline = new Deadline(this.options.limits);
    const exchange = new Http2Exchange(stream, this, deadline, isMalformed ? standIn(stream, size) : head);
    this.exchanges.add(exchange);
    stream.on('close', () => this.onStreamClose(exchange));
    if (!isMalformed) {
      this.transport.addWaiting(1);
      this.options.onRequest(exchange);
    }
    this.meter.add(exchange);
    if (this.meter.payers.size === 1) this.noteIfIdle();
    exchange.takeBody();
    if (!isMalformed) return;
    const { headers, body } = this.options.onMalformed(head, this.address);
    exchange.respond(head.status, headers, body);
  }

  private onStreamClose(exchange: Http2Exchange): void {
    this.exchanges.delete(exchange);
    if (this.meter.delete(exchange)) this.noteIfIdle();
    else this.onBuffered(-STREAM_BYTES - exchange.head.size);
    exchange.finish();
  }

  private noteIfIdle(): void {
    const { payers, bytes } = this.meter;
    this.limiter.setIdleSessionBytes(this, payers.size > 0 || this.socket.destroyed ? 0 : bytes);
  }
}

function readHead(...request: Parameters<typeof requestHeadOf>): RequestHead | RequestError {
  try {
    return requestHeadOf(...request);
  } catch (error) {
    return asRequestError(error);
  }
}

/** As much of a malformed head as its answer needs. */
function standIn(stream: ServerHttp2Stream, size: number): RequestHead {
  const method = stream.writableEnded ? 'HEAD' : 'GET';
  const headers = new HeaderList([], []);
  return { method, target: '', host: '', version: '2', headers, bodyLength: 0, upgrade: undefined, size };
}

function ignore(): void {}
