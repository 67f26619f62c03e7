import type { Http2Session, Http2Stream, SecureClientSessionOptions } from 'node:http2';
import { Duplex } from 'node:stream';
import type { Meter } from '../../support/meter.js';
import { type Connection, type ConnectionHandler, TURN_BYTES } from '../connection.js';
import { MAX_HEAD_BYTES } from '../parser/head-reader.js';
import { MAX_FIELDS } from '../parser/heads.js';
import { FrameFilter, windowUpdate } from './frames.js';

/** What a session holds, beyond its socket and its streams. */
export const SESSION_BYTES = 48 * 1024;
export const MAX_STREAMS = 250;
/** node:http2 stops reading while it writes. The kernel's buffers take this much, so two such peers cannot block each other. */
const CONNECTION_WINDOW_BYTES = 1024 * 1024;
const STREAM_WINDOW_BYTES = 256 * 1024;
/** On all connections together, less those that still wait. Past that, each has one a turn, as on HTTP/1.1. */
const HEADS_PER_TURN = 128;
/** On one connection. At 1,000, a server on nghttp2 ends it with all its calls, which may be many callers'. */
export const MAX_RESETS = 400;

export const SESSION_OPTIONS = {
  settings: {
    enablePush: false,
    maxConcurrentStreams: MAX_STREAMS,
    initialWindowSize: STREAM_WINDOW_BYTES,
    // No more: a larger header ends the whole connection, and a proxy's carries many callers.
    maxHeaderListSize: MAX_HEAD_BYTES - 1,
  },
  // More than fit that size, so that too many are answered and not reset.
  maxHeaderListPairs: 2 * MAX_FIELDS,
  // Room for what is added on the way, and for what each header costs.
  maxSendHeaderBlockLength: 2 * MAX_HEAD_BYTES,
  // In MB. Past it, one caller's unread answers would stop another's requests. The meters bound those instead.
  maxSessionMemory: 1024,
} satisfies SecureClientSessionOptions;

let headsThisTurn = 0;
let allWaitingStreams = 0;

export interface SessionListener extends Meter {
  onResets?(count: number): void;
}

/**
 * A connection, as node:http2 takes one. Given the socket itself, it would read with no fairness, and what it
 * holds would count against no one.
 *
 * The session is never told that this has ended or closed, since its next write would then crash the process.
 * It is destroyed instead.
 */
export class SessionSocket extends Duplex implements ConnectionHandler {
  /** Once a GOAWAY has been sent, the last of the peer's streams that it has promised to serve. */
  lastServedId: number | undefined;
  /** By either side. */
  resetStreams = 0;
  private session: Http2Session | undefined;
  private readonly frames: FrameFilter;
  private readonly openStreams = new Set<number>();
  private lastStreamId = 0;
  private waitingStreams = 0;
  private onWritten: (() => void) | undefined;
  private writes = 0;
  private writesAtSweep = -1;
  private ownFrame: Buffer | undefined;

  /** `prefaceBytes` are still to come before the first frame. */
  constructor(
    private readonly connection: Connection,
    private readonly listener: SessionListener,
    prefaceBytes = 0,
  ) {
    super({ readableHighWaterMark: 1 });
    this.frames = new FrameFilter(
      prefaceBytes,
      (id) => id % 2 === 1 && id <= this.lastStreamId && !this.openStreams.has(id),
    );
    connection.handler = this;
    connection.setMeter(listener);
  }

  get isMidHead(): boolean {
    return this.frames.partialHeadBytes > 0;
  }

  /** Whether the peer has yet to take what was written. */
  get isStalled(): boolean {
    return this.onWritten !== undefined;
  }

  /** Takes the session that was made on it. */
  carry<Session extends Http2Session>(session: Session): Session {
    this.session = session;
    // node:http2 calls this itself, as when a GOAWAY comes. A stream that then begins would corrupt its memory.
    session.close = () => this.goAway();
    // Its streams hear of the error, and its connection closes.
    session.on('error', () => {}).setLocalWindowSize(CONNECTION_WINDOW_BYTES);
    return session;
  }

  /** Takes each of that session's streams, as it begins. */
  follow(stream: Http2Stream): void {
    const { id = 0 } = stream;
    this.lastStreamId = id;
    this.openStreams.add(id);
    stream.on('close', () => {
      this.openStreams.delete(id);
      if (stream.rstCode) this.resetStreams++;
      this.endIfDone();
    });
  }

  /** Takes no more streams, and ends once those that it has are done. */
  goAway(): void {
    if (this.lastServedId !== undefined || this.session?.destroyed !== false) return;
    this.lastServedId = this.session.state.lastProcStreamID ?? 0;
    this.session.goaway();
    this.endIfDone();
  }

  /** Counts the streams that wait for their turn. No more is read behind them, so that they cannot pile up. */
  addWaiting(delta: number): void {
    allWaitingStreams += delta;
    this.waitingStreams += delta;
    if (this.waitingStreams > 0) this.connection.wait();
    else if (this.readableLength === 0) this.connection.resume();
  }

  /** Between two of the session's writes, each of which is of whole frames. Its first must come first. */
  sendFrame(frame: Buffer): void {
    if (this.writes > 0) this.send([frame]);
    else this.ownFrame = frame;
  }

  /** At once, with a GOAWAY that tells the peer what may be sent again. */
  close(): void {
    this.session?.destroy();
    this.connection.destroy();
  }

  /** Called about once a second. After some errors, a session reads no more and says nothing. */
  sweep(): void {
    const isWaiting = this.isPaused() && !this.isStalled && !this.writableEnded;
    if (isWaiting && this.writes === this.writesAtSweep) this.close();
    this.writesAtSweep = isWaiting ? this.writes : -1;
    this.connection.probe();
  }

  onBytes(chunk: Buffer, offset: number): number {
    const { frames, connection, listener } = this;
    if (this.writableEnded || this.session?.destroyed) return chunk.length;
    const heldBefore = frames.partialHeadBytes;
    const end = frames.push(chunk, offset);
    connection.charge(frames.cost + turnCostOf(frames.heads));
    const passed = frames.take();
    if (frames.droppedBytes > 0) this.sendFrame(windowUpdate(frames.droppedBytes));
    if (passed.length > 0 && !this.push(passed)) connection.wait();
    if (frames.partialHeadBytes !== heldBefore) listener.onBuffered(frames.partialHeadBytes - heldBefore);
    if (frames.resets > 0) listener.onResets?.(frames.resets);
    return end;
  }

  /** A turn later, and once the session has read all that came before. */
  onEnd(): void {
    setImmediate(() => {
      if (this.writableEnded || (this.readableLength === 0 && !this.isPaused())) this.close();
      else this.once('resume', () => this.onEnd());
    });
  }

  onDrain(): void {
    const { onWritten } = this;
    this.onWritten = undefined;
    onWritten?.();
  }

  onClose(): void {
    this.session?.destroy();
    this.onDrain();
  }

  override _read(): void {
    if (this.waitingStreams === 0) this.connection.resume();
  }

  override _writev(chunks: { chunk: Buffer }[], done: () => void): void {
    const buffers = chunks.map(({ chunk }) => chunk);
    if (this.writes++ === 0 && this.ownFrame) buffers.push(this.ownFrame);
    if (this.send(buffers)) done();
    else this.onWritten = done;
  }

  override _final(done: () => void): void {
    this.connection.end();
    this.connection.resume();
    done();
  }

  private endIfDone(): void {
    if (this.lastServedId === undefined || this.openStreams.size > 0) return;
    // Streams that the session has just read are yet to be followed.
    setImmediate(() => this.openStreams.size === 0 && this.session?.destroy());
  }

  private send(buffers: readonly Buffer[]): boolean {
    const { writeBuffer, socket } = this.connection;
    if (!socket.writable) return true;
    writeBuffer.addAll(buffers);
    // The session has gathered these for a whole turn already.
    writeBuffer.flush();
    return writeBuffer.commit();
  }
}

function turnCostOf(heads: number): number {
  if (heads === 0) return 0;
  if (headsThisTurn === 0) {
    headsThisTurn = allWaitingStreams;
    setImmediate(beginTurn);
  }
  headsThisTurn += heads;
  return headsThisTurn > HEADS_PER_TURN ? heads * TURN_BYTES : 0;
}

function beginTurn(): void {
  headsThisTurn = 0;
}
