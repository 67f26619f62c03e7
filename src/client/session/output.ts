import { Readable } from 'node:stream';
import { ACK_BYTES, HEARTBEAT_MS } from '../../protocol/resumable.js';
import { clock } from '../../support/clock.js';

const ACK_DELAY_MS = 20;

/** Says each time that some of it is read. */
class WatchedStream extends Readable {
  constructor(private readonly onRead: () => void) {
    super({ read() {} });
    this.on('close', onRead);
  }

  /** What waits beyond the usual. Nothing does in a stream that is destroyed. */
  get backlog(): number {
    return this.destroyed ? 0 : Math.max(0, this.readableLength - this.readableHighWaterMark);
  }

  override read(size?: number): unknown {
    const chunk: unknown = super.read(size);
    this.onRead();
    return chunk;
  }
}

/** A command's stdout and stderr. Bytes are acknowledged as they are read. */
export class Output {
  readonly stdout: WatchedStream = new WatchedStream(() => this.noteRead());
  readonly stderr: WatchedStream = new WatchedStream(() => this.noteRead());
  /** The offset of the next byte. */
  received = 0;
  acked = 0;
  private ackedAt = 0;
  private timer: NodeJS.Timeout | undefined;

  constructor(private readonly listener: { onAck(): void; onRoom(): void }) {}

  get backlog(): number {
    return this.stdout.backlog + this.stderr.backlog;
  }

  push(name: 'stdout' | 'stderr', bytes: Buffer): void {
    const stream = this[name];
    this.received += bytes.length;
    if (!stream.destroyed && bytes.length > 0) stream.push(bytes);
    this.noteRead();
  }

  skip(count: number): void {
    this.received += count;
    this.noteRead();
  }

  end(): void {
    for (const stream of [this.stdout, this.stderr]) stream.push(null);
  }

  private noteRead(): void {
    const { backlog } = this;
    if (backlog === 0) this.listener.onRoom();
    const unacked = this.received - backlog - this.acked;
    if (unacked <= 0) return;
    // No timer runs while a slow pipe blocks the process.
    const isOverdue = this.timer !== undefined && clock.now() - this.ackedAt > HEARTBEAT_MS / 5;
    if (unacked >= ACK_BYTES || isOverdue) this.acknowledge();
    else this.timer ??= clock.setTimeout(() => this.acknowledge(), ACK_DELAY_MS).unref();
  }

  private acknowledge(): void {
    clock.clear(this.timer);
    this.timer = undefined;
    this.ackedAt = clock.now();
    this.acked = Math.max(this.acked, this.received - this.backlog);
    this.listener.onAck();
  }
}
