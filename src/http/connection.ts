import type { Socket } from 'node:net';
import { TLSSocket } from 'node:tls';
import type { Meter } from '../support/meter.js';
import { Outbox, type OutboxListener } from './outbox.js';

/** How much one connection may read before the others get their turn. Other work is charged as so many bytes. */
export const TURN_BYTES = 1024 * 1024;
/** What is read ahead while a handler is not ready, so that a peer who leaves meanwhile is noticed. */
const MAX_HELD_BYTES = 96 * 1024;
const MAX_HELD_CHUNKS = 16;
const NO_BYTES = Buffer.alloc(0);

/** Speaks a protocol on a connection. */
export interface ConnectionHandler {
  /** The chunk is only lent. Gives the offset that it has read up to, and is called again for the rest. */
  onBytes(chunk: Buffer, offset: number): number;
  /** The peer will send no more, and all that it sent has been read. */
  onEnd(): void;
  /** There is room again, after a `commit` that said there was none. */
  onDrain(): void;
  /** All that was written has left the process. */
  onEmpty(): void;
  onClose(error: Error | undefined): void;
}

/** A socket, with flow control and fairness for what comes in, and an outbox for what goes out. */
export class Connection implements OutboxListener {
  private static yielded: Connection[] = [];
  readonly outbox: Outbox;
  handler: ConnectionHandler | undefined;
  writeError: Error | undefined;
  /** `waiting` reads a little ahead, and `paused` does not. */
  private flow: 'flowing' | 'waiting' | 'paused' = 'flowing';
  /** What has been read from the socket, and not yet by the handler. */
  private held: Buffer[] | undefined;
  private heldBytes = 0;
  private credit = TURN_BYTES;
  private isYielding = false;
  private isFeeding = false;
  private isSocketPaused = false;
  private owesEnd = false;
  private isEnding = false;
  private isDestroying = false;
  private meter: Meter | undefined;
  private metered = 0;

  /** `tcp` is the socket under a TLS one, if it is known. */
  constructor(
    readonly socket: Socket,
    private readonly tcp = socket,
  ) {
    this.outbox = new Outbox(socket, this);
    socket.allowHalfOpen = true;
    socket
      .on('data', (chunk: Buffer) => this.receive(chunk, false))
      .on('end', () => {
        this.owesEnd = true;
        this.feedHeld();
      })
      .on('error', ignore)
      .on('close', () => {
        if (this.owesEnd && socket.writableFinished && !socket.errored) this.feedLast();
        this.report(0);
        this.outbox.discard();
        this.handler?.onClose(socket.errored ?? undefined);
        // Only now, so that the handler can tell whether bytes were lost.
        this.held = undefined;
      });
  }

  get hasUnreadBytes(): boolean {
    return this.held !== undefined;
  }

  /** Who answers for the bytes that wait here, from now on. */
  setMeter(meter: Meter | undefined): void {
    this.report(0);
    this.meter = meter;
    this.outbox.setMeter(meter);
  }

  /** A lent chunk is overwritten by the next read on any connection. */
  receive(chunk: Buffer, isLent: boolean): void {
    const offset = this.held ? 0 : this.feed(chunk);
    if (offset < chunk.length && !this.socket.destroyed) {
      const rest = offset === 0 ? chunk : chunk.subarray(offset);
      this.held ??= [];
      this.held.push(isLent ? Buffer.from(rest) : rest);
      this.heldBytes += rest.length;
    }
    this.regulate();
  }

  /** For backpressure. */
  pause(): void {
    this.flow = 'paused';
    if (!this.isFeeding) this.regulate();
  }

  /** For a handler that is not ready for more yet. */
  wait(): void {
    this.flow = 'waiting';
  }

  resume(): void {
    if (this.flow === 'flowing') return;
    this.flow = 'flowing';
    this.feedHeld();
  }

  /** Counts work other than reading against this connection's turn. */
  charge(bytes: number): void {
    this.credit -= bytes;
  }

  /** What the peer sent before it went can still be read, and then comes the end. */
  noteWriteError(error: Error): void {
    this.writeError = error;
    if (this.socket.readableEnded && !this.held) this.socket.destroy(error);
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
    if (this.outbox.isEmpty) this.socket.end();
  }

  /** Closes now, with no more than the kernel takes at once of what was written. */
  destroy(): void {
    this.isDestroying = true;
    this.outbox.flush();
    this.socket.destroy();
  }

  /** Closes now, so that the peer sees a cut and not an end. */
  reset(): void {
    const { socket, tcp } = this;
    // A socket that is shutting down cannot be reset.
    if (!socket.destroyed && !socket.writableEnded && !(tcp instanceof TLSSocket)) tcp.resetAndDestroy();
    socket.destroy();
  }

  onDrain(): void {
    this.handler?.onDrain();
  }

  onEmpty(): void {
    // Or the handler would start the next request.
    if (this.isDestroying) return;
    if (this.isEnding) this.socket.end();
    this.handler?.onEmpty();
  }

  private get canFeed(): boolean {
    return this.flow === 'flowing' && !this.isYielding && !this.socket.destroyed;
  }

  private feed(chunk: Buffer): number {
    let offset = 0;
    this.isFeeding = true;
    try {
      while (offset < chunk.length && this.canFeed && this.handler) {
        const next = this.handler.onBytes(chunk, offset);
        this.credit -= next - offset;
        offset = next;
        if (this.credit <= 0) this.yieldTurn();
      }
    } catch (error) {
      // A bug must cost one connection, and not the process.
      this.socket.destroy(error as Error);
    }
    this.isFeeding = false;
    return offset;
  }

  private feedHeld(): void {
    // The loop that is under way will go on.
    if (this.isFeeding) return;
    for (let chunk = this.held?.[0]; chunk && this.canFeed && this.handler; chunk = this.held?.[0]) {
      // Taken out first, so that `hasUnreadBytes` tells a handler what lies beyond this chunk.
      this.held?.shift();
      if (this.held?.length === 0) this.held = undefined;
      const offset = this.feed(chunk);
      this.heldBytes -= offset;
      if (offset < chunk.length) this.held = [chunk.subarray(offset), ...(this.held ?? [])];
    }
    this.regulate();
    if (!this.owesEnd || this.held || !this.handler || this.socket.destroyed) return;
    this.owesEnd = false;
    this.handler.onEnd();
  }

  /** A socket closes by itself once both sides have ended, so what was read ahead cannot wait any longer. */
  private feedLast(): void {
    const { held = [] } = this;
    this.held = undefined;
    this.owesEnd = false;
    for (const chunk of held) {
      for (let offset = 0; offset < chunk.length && this.handler; )
        offset = this.handler.onBytes(chunk, offset);
    }
    this.handler?.onEnd();
  }

  private regulate(): void {
    const isFull =
      this.held !== undefined && (this.heldBytes >= MAX_HELD_BYTES || this.held.length >= MAX_HELD_CHUNKS);
    const mustPause = this.flow === 'paused' || this.isYielding || isFull;
    if (mustPause !== this.isSocketPaused) {
      this.isSocketPaused = mustPause;
      if (mustPause) this.socket.pause();
      else this.socket.resume();
    }
    if (this.held || this.metered > 0) this.report(this.socket.destroyed ? 0 : this.heldBytes);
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
      else connection.feedHeld();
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
