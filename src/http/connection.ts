import type { Socket } from 'node:net';
import { TLSSocket } from 'node:tls';
import type { Meter } from '../support/meter.js';
import { LENT_DATA } from './accepted-socket.js';
import { WriteBuffer, type WriteBufferListener } from './write-buffer.js';

/** How much one connection may read before the others get their turn. Other work is charged as so many bytes. */
export const TURN_BYTES = 1024 * 1024;
/** For each byte of a head. Parsing costs more than copying does. */
export const HEAD_COST = 32;
/** What is read ahead while a handler is not ready, so that a peer who leaves meanwhile is noticed. */
const MAX_UNREAD_BYTES = 96 * 1024;
const MAX_UNREAD_CHUNKS = 16;
const NO_BYTES = Buffer.alloc(0);

/** Speaks a protocol on a connection. */
export interface ConnectionHandler {
  /** The chunk is only lent. Gives the offset that it has read up to, and is called again for the rest. */
  onBytes(chunk: Buffer, offset: number): number;
  /** The peer will send no more, and all that it sent has been read. */
  onEnd(): void;
  /** There is room again, after a `commit` that said there was none. */
  onDrain?(): void;
  /** All that was written has left the process. */
  onEmpty?(): void;
  onClose?(error: Error | undefined): void;
}

/** A socket, with flow control and fairness for what comes in, and a buffer for what goes out. */
export class Connection implements WriteBufferListener {
  static readonly open = new Set<Connection>();
  private static yielded: Connection[] = [];
  readonly writeBuffer: WriteBuffer;
  handler: ConnectionHandler | undefined;
  writeError: Error | undefined;
  /** Set by `setMeter`. */
  meter: Meter | undefined;
  /** After a plain close, the kernel keeps what is unsent for minutes. It lasts until the next `setMeter`. */
  resetsOnDestroy = false;
  /** `waiting` reads a little ahead, and `paused` does not. */
  private flow: 'flowing' | 'waiting' | 'paused' = 'flowing';
  /** What has been read from the socket, and not yet by the handler. */
  private unread: Buffer[] | undefined;
  private unreadBytes = 0;
  private credit = TURN_BYTES;
  private isYielding = false;
  private isDispatching = false;
  private isSocketPaused = false;
  private isEndPending = false;
  private isEnding = false;
  private isDestroying = false;
  private metered = 0;

  /** `tcp` is the socket under a TLS one, if it is known. */
  constructor(
    readonly socket: Socket,
    private readonly tcp = socket,
  ) {
    this.writeBuffer = new WriteBuffer(socket, this);
    Connection.open.add(this);
    socket.allowHalfOpen = true;
    socket
      .on('data', (chunk: Buffer) => this.receive(chunk, false))
      .on(LENT_DATA, (chunk: Buffer) => this.receive(chunk, true))
      .on('end', () => {
        this.isEndPending = true;
        this.dispatchUnread();
      })
      .on('error', ignore)
      .on('close', () => {
        Connection.open.delete(this);
        if (this.isEndPending && socket.writableFinished && !socket.errored) this.dispatchLast();
        this.report(0);
        this.writeBuffer.discard();
        this.handler?.onClose?.(socket.errored ?? undefined);
        // Only now, so that the handler can tell whether bytes were lost.
        this.unread = undefined;
      });
  }

  get hasUnreadBytes(): boolean {
    return this.unread !== undefined;
  }

  /** Who answers for the bytes that wait here, from now on. */
  setMeter(meter: Meter | undefined): void {
    this.report(0);
    this.meter = meter;
    this.resetsOnDestroy = false;
    this.writeBuffer.setMeter(meter);
  }

  /** A lent chunk is overwritten by the next read on any connection. */
  receive(chunk: Buffer, isLent: boolean): void {
    const offset = this.unread ? 0 : this.dispatch(chunk);
    if (offset < chunk.length && !this.socket.destroyed) {
      const rest = offset === 0 ? chunk : chunk.subarray(offset);
      this.unread ??= [];
      this.unread.push(isLent ? Buffer.from(rest) : rest);
      this.unreadBytes += rest.length;
    }
    this.applyBackpressure();
  }

  /** For backpressure. */
  pause(): void {
    this.flow = 'paused';
    if (!this.isDispatching) this.applyBackpressure();
  }

  /** For a handler that is not ready for more yet. */
  wait(): void {
    this.flow = 'waiting';
  }

  resume(): void {
    if (this.flow === 'flowing') return;
    this.flow = 'flowing';
    this.dispatchUnread();
  }

  /** Counts work other than reading against this connection's turn. */
  charge(bytes: number): void {
    this.credit -= bytes;
  }

  /** What the peer sent before it went can still be read, and then comes the end. */
  noteWriteError(error: Error): void {
    this.writeError = error;
    if (this.socket.readableEnded && !this.unread) this.socket.destroy(error);
  }

  /** Nothing watches a socket that is not being read. Writing no bytes fails if its peer has gone. */
  probe(): void {
    const { socket } = this;
    if ((this.isSocketPaused || socket.readableEnded) && socket.writable && socket.writableLength === 0)
      socket.write(NO_BYTES);
  }

  /** Half-closes, after all that was written. */
  end(): void {
    this.isEnding = true;
    if (this.writeBuffer.isEmpty) this.socket.end();
  }

  /** Closes now, with no more than the kernel takes at once of what was written. */
  destroy(): void {
    this.isDestroying = true;
    this.writeBuffer.flush();
    if (this.resetsOnDestroy) this.reset();
    else this.socket.destroy();
  }

  /** Closes now, so that the peer sees a cut and not an end. */
  reset(): void {
    const { socket, tcp } = this;
    // A socket that is shutting down cannot be reset.
    if (!socket.destroyed && !socket.writableEnded && !(tcp instanceof TLSSocket)) tcp.resetAndDestroy();
    socket.destroy();
  }

  onDrain(): void {
    this.handler?.onDrain?.();
  }

  onEmpty(): void {
    // Or the handler would start the next request.
    if (this.isDestroying) return;
    if (this.isEnding) this.socket.end();
    this.handler?.onEmpty?.();
  }

  private get canDispatch(): boolean {
    return this.flow === 'flowing' && !this.isYielding && !this.socket.destroyed;
  }

  private dispatch(chunk: Buffer): number {
    let offset = 0;
    this.isDispatching = true;
    try {
      while (offset < chunk.length && this.canDispatch && this.handler) {
        const next = this.handler.onBytes(chunk, offset);
        this.credit -= next - offset;
        offset = next;
        if (this.credit <= 0) this.yieldTurn();
      }
    } catch (error) {
      // A bug must cost one connection, and not the process.
      this.socket.destroy(error as Error);
    }
    this.isDispatching = false;
    return offset;
  }

  private dispatchUnread(): void {
    // The loop that is under way will go on.
    if (this.isDispatching) return;
    for (let chunk = this.unread?.[0]; chunk && this.canDispatch && this.handler; chunk = this.unread?.[0]) {
      // Taken out first, so that `hasUnreadBytes` tells a handler what lies beyond this chunk.
      this.unread?.shift();
      if (this.unread?.length === 0) this.unread = undefined;
      const offset = this.dispatch(chunk);
      this.unreadBytes -= offset;
      if (offset < chunk.length) this.unread = [chunk.subarray(offset), ...(this.unread ?? [])];
    }
    this.applyBackpressure();
    if (!this.isEndPending || this.unread || !this.handler || this.socket.destroyed) return;
    this.isEndPending = false;
    this.handler.onEnd();
  }

  /** A socket closes by itself once both sides have ended, so what was read ahead cannot wait any longer. */
  private dispatchLast(): void {
    const { unread = [] } = this;
    this.unread = undefined;
    this.isEndPending = false;
    for (const chunk of unread) {
      for (let offset = 0; offset < chunk.length && this.handler; )
        offset = this.handler.onBytes(chunk, offset);
    }
    this.handler?.onEnd();
  }

  private applyBackpressure(): void {
    const isFull =
      this.unread !== undefined &&
      (this.unreadBytes >= MAX_UNREAD_BYTES || this.unread.length >= MAX_UNREAD_CHUNKS);
    const mustPause = this.flow === 'paused' || this.isYielding || isFull;
    if (mustPause !== this.isSocketPaused) {
      this.isSocketPaused = mustPause;
      if (mustPause) this.socket.pause();
      else this.socket.resume();
    }
    if (this.unread || this.metered > 0) this.report(this.socket.destroyed ? 0 : this.unreadBytes);
  }

  private yieldTurn(): void {
    this.isYielding = true;
    if (Connection.yielded.push(this) === 1) setImmediate(Connection.nextTurn);
  }

  private static nextTurn(): void {
    const connections = Connection.yielded;
    Connection.yielded = [];
    for (const connection of connections) {
      // A debt is carried over, so that costly work is followed by turns off.
      connection.credit = Math.min(TURN_BYTES, connection.credit + TURN_BYTES);
      connection.isYielding = false;
      if (connection.credit <= 0 && !connection.socket.destroyed) connection.yieldTurn();
      else connection.dispatchUnread();
    }
  }

  private report(bytes: number): void {
    const delta = bytes - this.metered;
    this.metered = bytes;
    if (delta !== 0) this.meter?.onBuffered(delta);
  }
}

/** A socket's error is followed by `close`, which has it too. */
function ignore(): void {}
