import { Refusal } from '../../../contract/refusal.js';
import type { Downstream, Upstream } from '../../../core/relay/downstream.js';
import { withoutBearer } from '../../../core/relay/headers.js';
import type { ByteStream } from '../../../http/byte-stream.js';
import type { RequestHead } from '../../../http/message.js';
import type { Exchange } from '../../../http/server.js';
import type { Piece } from '../../../http/websocket/frames.js';
import { acceptHeaders, isWebSocketHandshake, VERSION_HEADER } from '../../../http/websocket/handshake.js';
import { WebSocketEnd } from '../../../http/websocket/websocket-end.js';
import { CLOSE } from '../../../protocol/tunnel.js';
import { clock } from '../../../support/clock.js';
import { type Carrier, ForwardedConnection } from './forwarded-connection.js';
import { RESET, SpdyError } from './spdy/frames.js';
import type { SpdyHeaders } from './spdy/header-blocks.js';
import { type SpdyListener, SpdyReader } from './spdy/reader.js';
import { SpdyWriter } from './spdy/writer.js';

const SPDY_PROTOCOL = 'SPDY/3.1+portforward.k8s.io';
/** With those that have only their error stream so far. */
const MAX_CONNECTIONS = 1024;
// So that floods of tiny frames, and of new streams, get fewer turns.
const FRAME_COST_BYTES = 4096;
const STREAM_COST_BYTES = 64 * 1024;
/** kubectl exits as soon as the session closes, even with a reason that it has read but not yet printed. */
const PRINT_MS = 1000;

/** Starts a connection's own call. `port` is as the caller wrote it. */
export type Connect = (connection: ForwardedConnection, port: string) => Downstream;

/** `kubectl port-forward`: SPDY inside a WebSocket. It reaches no workload itself. */
export class PortForwardSession implements Upstream, SpdyListener, Carrier {
  readonly exchange: Exchange;
  readonly writer = new SpdyWriter((bytes) => this.webSocket.send(bytes));
  private readonly reader = new SpdyReader(this);
  private readonly stream: ByteStream;
  private readonly webSocket: WebSocketEnd;
  /** Error streams that wait for their data stream, by the id that pairs them. */
  private readonly unpaired = new Map<number, number>();
  /** By data stream. */
  private readonly connections = new Map<number, ForwardedConnection>();
  private readonly full = new Set<ForwardedConnection>();
  private hasEnded = false;
  private hasExplained = false;

  /** Accepts the handshake, or throws a Refusal. */
  constructor(
    private readonly downstream: Downstream,
    private readonly connect: Connect,
  ) {
    checkHandshake(downstream.head);
    this.exchange = downstream.exchange;
    this.stream = downstream.switchProtocols(acceptHeaders(downstream.head, SPDY_PROTOCOL));
    this.webSocket = new WebSocketEnd('server', this.stream, {
      onPiece: (bytes, piece) => this.fromCaller(bytes, piece),
      onDrain: () => {
        for (const connection of this.connections.values()) connection.drain();
      },
      onClose: () => this.release(),
    });
  }

  start(): void {
    this.downstream.upstream = this;
    this.webSocket.start();
  }

  release(): void {
    this.hasEnded = true;
    for (const connection of this.connections.values()) connection.abort();
  }

  interrupt(refusal: Refusal): void {
    this.hasEnded = true;
    for (const connection of this.connections.values()) connection.call?.fail(refusal);
    const close = (): void =>
      this.webSocket.close(refusal.code < 500 ? CLOSE.policy : CLOSE.goingAway, refusal.message);
    if (this.hasExplained) clock.setTimeout(close, PRINT_MS).unref();
    else close();
  }

  explain(errorId: number, message: string): void {
    this.hasExplained = true;
    this.writer.data(errorId, Buffer.from(message));
  }

  charge(bytes: number): void {
    this.stream.charge(bytes);
  }

  sendQueue(): Promise<number> {
    return this.stream.sendQueue();
  }

  setFull(connection: ForwardedConnection, isFull: boolean): void {
    if (isFull) this.full.add(connection);
    else if (this.full.delete(connection) && this.full.size === 0) this.webSocket.resume();
  }

  remove({ dataId }: ForwardedConnection): void {
    this.connections.delete(dataId);
  }

  onFrame(): void {
    this.charge(FRAME_COST_BYTES);
  }

  onStream(id: number, headers: SpdyHeaders): void {
    if (this.hasEnded) return;
    this.charge(STREAM_COST_BYTES);
    const type = headers.get('streamtype');
    const pairId = Number(headers.get('requestid'));
    if (!Number.isSafeInteger(pairId)) throw new SpdyError('a stream needs a number as its requestID');
    const errorId = this.unpaired.get(pairId);
    if (type === 'error' && errorId === undefined) this.openErrorStream(id, pairId);
    else if (type === 'data' && errorId !== undefined) {
      this.unpaired.delete(pairId);
      this.writer.accept(id);
      const connection = new ForwardedConnection(this, id, errorId);
      this.connections.set(id, connection);
      connection.call = this.connect(connection, headers.get('port') ?? '');
    } else throw new SpdyError('a connection is an error stream and then a data stream');
  }

  onData(id: number, bytes: Buffer): void {
    this.connections.get(id)?.receive(bytes);
  }

  onEnd(id: number): void {
    this.connections.get(id)?.receiveEnd();
  }

  onReset(id: number): void {
    this.connections.get(id)?.receiveReset();
  }

  onPing(id: number): void {
    this.writer.ping(id);
  }

  private openErrorStream(id: number, pairId: number): void {
    if (this.unpaired.size + this.connections.size >= MAX_CONNECTIONS) {
      this.writer.reset(id, RESET.refused);
      return;
    }
    this.unpaired.set(pairId, id);
    this.writer.accept(id);
  }

  private fromCaller(bytes: Buffer, { isBinary }: Piece): boolean {
    if (this.hasEnded) return true;
    try {
      if (!isBinary) throw new SpdyError('it must come in binary messages');
      this.reader.push(bytes);
    } catch (error) {
      if (!(error instanceof SpdyError)) throw error;
      this.downstream.fail(new Refusal(400, 'parse', `invalid SPDY: ${error.message}`));
    }
    return this.full.size === 0;
  }
}

function checkHandshake(head: RequestHead): void {
  const offered = withoutBearer(head.headers.get('sec-websocket-protocol') ?? '');
  if (isWebSocketHandshake(head) && offered.includes(SPDY_PROTOCOL)) return;
  throw new Refusal(
    400,
    'method',
    `port-forward takes a WebSocket, with ?ports= or the subprotocol ${SPDY_PROTOCOL}; ` +
      'plain SPDY is not supported, so use kubectl 1.31 or later',
    { headers: VERSION_HEADER },
  );
}
