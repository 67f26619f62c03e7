import { type ClientHttp2Session, connect } from 'node:http2';
import { LRUCache } from 'lru-cache';
import { clock } from '../../support/clock.js';
import { CONNECT_TIMEOUT_MS, type FailureStage, type Origin } from '../client.js';
import type { Connection } from '../connection.js';
import {
  MAX_RESETS,
  MAX_STREAMS,
  SESSION_BYTES,
  SESSION_OPTIONS,
  SessionSocket,
} from '../http2/session-socket.js';
import { SharedMeter } from '../http2/shared-meter.js';
import { dial } from './dial.js';
import type { Http2Exchange } from './http2-exchange.js';

const IDLE_MS = 4000;
const SWEEP_MS = 1000;
const MAX_IDLE_CONNECTIONS = 128;
/** Well before its streams' numbers run out. */
const MAX_REQUESTS = 2 ** 29;

/** HTTP/2 connections, by their origin's key. An origin gets another when those that it has are full. */
export class Http2Pool {
  private readonly open = new Map<string, Set<SharedConnection>>();
  /** Since when each has carried no request. */
  readonly idle = new LRUCache<SharedConnection, number>({
    max: MAX_IDLE_CONNECTIONS,
    dispose: (_since, connection, reason) =>
      reason === 'evict' && process.nextTick(() => connection.closeIfIdle()),
  });
  private readonly sweeper = clock.setInterval(() => this.sweep(), SWEEP_MS).unref();

  place(origin: Origin, exchange: Http2Exchange, fresh: boolean): Http2Exchange {
    const ofOrigin = this.open.get(origin.key) ?? new Set();
    let connection = fresh ? undefined : [...ofOrigin].findLast(({ hasRoom }) => hasRoom);
    if (!connection) {
      connection = new SharedConnection(origin, this);
      this.open.set(origin.key, ofOrigin.add(connection));
    }
    this.idle.delete(connection);
    connection.add(exchange);
    return exchange;
  }

  forget(connection: SharedConnection): void {
    const { key } = connection.origin;
    this.idle.delete(connection);
    if (this.open.get(key)?.delete(connection) && this.open.get(key)?.size === 0) this.open.delete(key);
  }

  close(): void {
    clock.clear(this.sweeper);
    for (const connection of [...this.idle.keys()]) connection.closeIfIdle();
  }

  private sweep(): void {
    const now = clock.now();
    for (const [connection, since] of [...this.idle.entries()])
      if (now - since >= IDLE_MS) connection.closeIfIdle();
    for (const ofOrigin of this.open.values()) for (const connection of ofOrigin) connection.sweep();
  }
}

class SharedConnection {
  /** Its payers are all its exchanges. */
  private readonly meter = new SharedMeter<Http2Exchange>(SESSION_BYTES);
  private transport: SessionSocket | undefined;
  /** Set once the server has said what it takes. Nothing is sent before that. */
  private session: ClientHttp2Session | undefined;
  private maxStreams = MAX_STREAMS;
  private maxHeadBytes = Infinity;
  private requests = 0;
  private isClosed = false;

  constructor(
    readonly origin: Origin,
    private readonly pool: Http2Pool,
  ) {
    dial(origin).then(
      (connection) => this.shakeHands(connection),
      (error: Error) => this.failWaiting(error, 'connecting'),
    );
  }

  /** Not while the server does not read: the heads of requests that were given up would pile up unsent. */
  get hasRoom(): boolean {
    const { session, transport, meter } = this;
    if (session?.destroyed || transport?.isStalled || transport?.lastServedId !== undefined) return false;
    if ((transport?.resetStreams ?? 0) >= MAX_RESETS) return false;
    return meter.payers.size < this.maxStreams && this.requests < MAX_REQUESTS;
  }

  add(exchange: Http2Exchange): void {
    this.requests++;
    exchange.carrier = this;
    this.meter.add(exchange);
    this.start(exchange, true);
  }

  remove(exchange: Http2Exchange): void {
    this.meter.delete(exchange);
    if (this.meter.payers.size === 0 && !this.isClosed) this.pool.idle.set(this, clock.now());
  }

  sweep(): void {
    this.transport?.sweep();
    for (const exchange of this.meter.payers) exchange.sweep();
  }

  closeIfIdle(): void {
    if (this.meter.payers.size === 0) this.close();
  }

  private shakeHands(connection: Connection): void {
    if (this.isClosed) {
      connection.destroy();
      return;
    }
    const transport = new SessionSocket(connection, this.meter);
    const session = transport.carry(
      connect('http://workload', { createConnection: () => transport, ...SESSION_OPTIONS }),
    );
    const timer = clock.setTimeout(() => this.close(), CONNECT_TIMEOUT_MS).unref();
    this.transport = transport;
    session.on('remoteSettings', ({ maxConcurrentStreams = MAX_STREAMS, maxHeaderListSize = Infinity }) => {
      clock.clear(timer);
      this.maxStreams = Math.min(maxConcurrentStreams, MAX_STREAMS);
      this.maxHeadBytes = maxHeaderListSize;
      if (!this.session) this.startWaiting(session);
    });
    transport.on('finish', () => this.close());
    connection.socket.on('close', () => this.close());
    connection.resume();
  }

  private startWaiting(session: ClientHttp2Session): void {
    if (this.maxStreams === 0) this.close('it takes no streams');
    if (session.destroyed || this.isClosed) return;
    const waiting = [...this.meter.payers];
    this.session = session;
    for (const exchange of waiting.splice(this.maxStreams))
      if (this.meter.delete(exchange)) this.pool.place(this.origin, exchange, false);
    for (const exchange of waiting) this.start(exchange, false);
  }

  private start(exchange: Http2Exchange, isReused: boolean): void {
    const { session, transport } = this;
    // The meter may have ended it.
    if (!session || !transport || !this.meter.payers.has(exchange)) return;
    try {
      // Some servers would end the whole connection.
      if (exchange.size > this.maxHeadBytes)
        throw new Error(`it takes headers of at most ${this.maxHeadBytes} bytes`);
      exchange.start(session, transport, isReused);
    } catch (error) {
      exchange.fail(error as Error, 'sent');
    }
  }

  private failWaiting(error: Error, stage: FailureStage): void {
    this.isClosed = true;
    this.pool.forget(this);
    if (!this.session) for (const exchange of [...this.meter.payers]) exchange.fail(error, stage);
  }

  /** Streams that have begun hear of it from the session. */
  private close(cause = 'it does not speak HTTP/2'): void {
    if (this.isClosed) return;
    this.failWaiting(new Error(cause), 'sent');
    this.transport?.close();
  }
}
