import { FrameParser, OPCODE } from './frames.js';

const MAX_HEARTBEAT_BYTES = 125;

/**
 * Tells a client's messages from its heartbeats: control frames, and a small message that repeats the one before.
 * The frames belong to the app, so it changes no byte and refuses nothing.
 */
export class HeartbeatFilter extends FrameParser {
  private kind: 'control' | 'small' | 'other' = 'other';
  /** The last small message, which the next one overwrites byte by byte as it is compared. */
  private readonly last = Buffer.alloc(MAX_HEARTBEAT_BYTES);
  private lastLength = -1;
  private isActive = false;

  /** Whether the chunk holds anything but heartbeats. Give it every chunk, in order. */
  hasActivity(chunk: Buffer): boolean {
    this.isActive = false;
    this.push(chunk);
    return this.isActive;
  }

  protected onHeader(): void {
    const { isFinal, opcode, length } = this.frame;
    const isSmall = isFinal && opcode !== OPCODE.continuation && length <= MAX_HEARTBEAT_BYTES;
    this.kind = opcode >= OPCODE.close ? 'control' : isSmall ? 'small' : 'other';
    if (this.kind === 'control') return;
    this.isActive ||= !isSmall || length !== this.lastLength;
    this.lastLength = isSmall ? length : -1;
  }

  protected onPayload(chunk: Buffer, offset: number, count: number, position: number): void {
    this.isActive ||= this.kind === 'other';
    if (this.kind !== 'small') return;
    for (let index = 0, at = position; index < count; index++, at++) {
      const byte = (chunk[offset + index] as number) ^ (this.mask[at & 3] as number);
      this.isActive ||= this.last[at] !== byte;
      this.last[at] = byte;
    }
  }
}
