import { Readable } from 'node:stream';
import { ACK_BYTES } from '../../protocol/resumable.js';
import { clock } from '../../support/clock.js';

const ACK_DELAY_MS = 20;

/** A command's stdout and stderr. Bytes are acknowledged only while both are being read. */
export class Output {
  readonly stdout = this.createStream();
  readonly stderr = this.createStream();
  /** The offset of the next byte. */
  received = 0;
  acked = 0;
  private readonly full = new Set<Readable>();
  private timer: NodeJS.Timeout | undefined;

  constructor(private readonly listener: { onAck(): void; onRoom(): void }) {}

  get isFull(): boolean {
    return this.full.size > 0;
  }

  push(name: 'stdout' | 'stderr', bytes: Buffer): void {
    const stream = this[name];
    if (!stream.destroyed && bytes.length > 0 && !stream.push(bytes)) this.full.add(stream);
    this.advance(bytes.length);
  }

  /** Also for bytes that were missed. */
  advance(count: number): void {
    this.received += count;
    if (this.isFull || this.received === this.acked) return;
    if (this.received - this.acked >= ACK_BYTES) this.acknowledge();
    else this.timer ??= clock.setTimeout(() => this.acknowledge(), ACK_DELAY_MS).unref();
  }

  end(): void {
    for (const stream of [this.stdout, this.stderr]) stream.push(null);
  }

  private acknowledge(): void {
    clock.clear(this.timer);
    this.timer = undefined;
    if (this.isFull) return;
    this.acked = this.received;
    this.listener.onAck();
  }

  private createStream(): Readable {
    const makeRoom = (): void => {
      if (!this.full.delete(stream) || this.isFull) return;
      this.listener.onRoom();
      this.advance(0);
    };
    const stream: Readable = new Readable({ read: makeRoom }).on('close', makeRoom);
    return stream;
  }
}
