import { clock } from '../../support/clock.js';
import { cutToBytes } from '../../support/text.js';
import type { ByteStream, StreamListener } from '../byte-stream.js';
import {
  closeCodeIn,
  FrameError,
  type FrameListener,
  FrameReader,
  frameHeader,
  maskedFrame,
  OPCODE,
  type Piece,
  type Role,
  TextChecker,
} from './frames.js';

// client-go gives up after 61 s without a pong, whatever else it reads. Its pings, or the answers, can lie behind
// megabytes on their way, so a server also sends pongs unasked (RFC 6455, section 5.5.3): by time, and among its data.
const HEARTBEAT_MS = 20_000;
const BYTES_PER_PONG = 256 * 1024;
const MAX_REASON_BYTES = 123;
/** A normal close waits behind megabytes in kernel buffers, which a slow reader must be given time for. */
const CLOSE_TIMEOUT_MS = 60 * 60_000;
const ABORT_TIMEOUT_MS = 1000;
/** So that a flood of tiny frames gets fewer turns than the same bytes in large ones. */
const FRAME_COST_BYTES = 8192;
const NO_BYTES = Buffer.alloc(0);
// RFC 6455, section 7.4.1.
const NORMAL = 1000;
const CUT = 1006;

export interface WebSocketListener {
  /** Part of a message, only lent. False stops the flow until `resume`. */
  onPiece(bytes: Buffer, piece: Piece): boolean;
  /** There is room again, after a `send` that said there was none. */
  onDrain(): void;
  /** The peer has closed, with `code`, or the connection has broken. Called once, and nothing comes after it. */
  onClose(code: number): void;
}

/** One end of a WebSocket. Unlike a library's, it never holds a whole message in memory. */
export class WebSocketEnd implements StreamListener, FrameListener {
  isKeepingUp = true;
  private readonly reader: FrameReader;
  private text: TextChecker | undefined;
  private heartbeat: NodeJS.Timeout | undefined;
  /** Pongs for a peer that never reads would pile up without bound, so only the last ping's waits for room. */
  private pendingPong: Buffer | undefined;
  private bytesSincePong = 0;
  private closeTimer: NodeJS.Timeout | undefined;
  /** It only ever moves closer, so nothing that the peer sends can put a cut off. */
  private closeAt = Infinity;
  private wantsMore = true;
  private hasSentClose = false;
  /** Nothing more is read. */
  private hasEnded = false;

  constructor(
    private readonly role: Role,
    private readonly stream: ByteStream,
    private readonly listener: WebSocketListener,
    maxMessageBytes = Number.MAX_SAFE_INTEGER,
  ) {
    this.reader = new FrameReader(this, maxMessageBytes, role);
  }

  start(): void {
    // Not sooner: only a stream that is being read reports its close, which clears this.
    this.heartbeat = clock.setInterval(() => this.beat(), HEARTBEAT_MS);
    this.stream.read(this);
  }

  resume(): void {
    this.stream.resume();
  }

  /** One binary message, after a channel's number if one is given. False asks for no more until `onDrain`. */
  send(bytes: Buffer, channel?: number): boolean {
    if (this.role === 'server' && this.bytesSincePong >= BYTES_PER_PONG) this.sendPong();
    this.bytesSincePong += bytes.length;
    return this.sendFrame(OPCODE.binary, bytes, channel);
  }

  sendText(text: string): void {
    this.sendFrame(OPCODE.text, Buffer.from(text));
  }

  /** After a code other than 1000, the peer has only a moment to answer. */
  close(code: number, reason = '', timeoutMs = code === NORMAL ? CLOSE_TIMEOUT_MS : ABORT_TIMEOUT_MS): void {
    const payload = Buffer.concat([
      Buffer.of(code >> 8, code),
      Buffer.from(cutToBytes(reason, MAX_REASON_BYTES)),
    ]);
    this.sendClose(payload, timeoutMs);
  }

  /** After `close`: ends this side of the connection, without waiting for the peer's answer. */
  halfClose(): void {
    this.stream.end();
  }

  destroy(): void {
    this.stream.destroy();
  }

  onData(chunk: Buffer): boolean {
    this.wantsMore = true;
    try {
      if (!this.hasEnded) this.reader.push(chunk);
    } catch (error) {
      if (!(error instanceof FrameError)) throw error;
      this.close(error.code, error.message);
      this.end(error.code);
    }
    return this.wantsMore || this.hasSentClose;
  }

  onFrame(): void {
    this.stream.charge(FRAME_COST_BYTES);
  }

  onPiece(bytes: Buffer, piece: Piece): void {
    if (this.hasEnded) return;
    if (!piece.isBinary) {
      this.text ??= new TextChecker();
      this.text.check(bytes, piece);
    }
    if (!this.listener.onPiece(bytes, piece)) this.wantsMore = false;
  }

  onControl(opcode: number, payload: Buffer): void {
    if (this.hasEnded) return;
    if (opcode === OPCODE.ping) {
      this.pendingPong = payload;
      if (this.isKeepingUp) this.sendPong();
    } else if (opcode === OPCODE.close) {
      const code = closeCodeIn(payload);
      this.sendClose(payload.subarray(0, 2), CLOSE_TIMEOUT_MS);
      this.end(code);
    }
  }

  onDrain(): void {
    this.isKeepingUp = true;
    if (this.pendingPong) this.sendPong();
    if (!this.hasEnded) this.listener.onDrain();
  }

  onEnd(): void {
    if (!this.hasEnded) this.stream.destroy();
  }

  onClose(): void {
    clock.clear(this.heartbeat);
    clock.clear(this.closeTimer);
    this.closeAt = 0;
    this.hasSentClose = true;
    this.end(CUT);
  }

  private beat(): void {
    if (this.role === 'server') this.pendingPong ??= NO_BYTES;
    if (!this.isKeepingUp) return;
    this.sendFrame(OPCODE.ping, NO_BYTES);
    if (this.pendingPong) this.sendPong();
  }

  private sendPong(): void {
    const { pendingPong = NO_BYTES } = this;
    this.pendingPong = undefined;
    this.bytesSincePong = 0;
    this.sendFrame(OPCODE.pong, pendingPong);
  }

  private sendFrame(opcode: number, payload: Buffer, channel?: number): boolean {
    const { stream } = this;
    if (this.hasSentClose) return true;
    if (this.role === 'client') {
      this.isKeepingUp = stream.write(maskedFrame(opcode, payload, channel));
    } else {
      stream.write(frameHeader(opcode, payload.length + (channel === undefined ? 0 : 1)));
      if (channel !== undefined) stream.write(Buffer.of(channel));
      this.isKeepingUp = stream.write(payload);
    }
    return this.isKeepingUp;
  }

  private sendClose(payload: Buffer, timeoutMs: number): void {
    const closeAt = clock.now() + timeoutMs;
    if (closeAt >= this.closeAt) return;
    this.closeAt = closeAt;
    this.sendFrame(OPCODE.close, payload);
    this.hasSentClose = true;
    clock.clear(this.closeTimer);
    this.closeTimer = clock.setTimeout(() => this.stream.destroy(), timeoutMs);
    // The peer's own close may lie behind data that no one wants now.
    this.stream.resume();
  }

  private end(code: number): void {
    if (this.hasEnded) return;
    this.hasEnded = true;
    this.stream.end();
    this.listener.onClose(code);
  }
}
