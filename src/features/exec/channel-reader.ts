import type { Piece } from '../../http/websocket/frames.js';
import { CHANNEL } from '../../protocol/channels.js';
import { ByteCollector } from '../../support/byte-collector.js';

const MAX_CONTROL_BYTES = 8 * 1024;

export interface ChannelListener {
  /** Bytes of stdin, stdout or stderr, only lent. False stops the flow. */
  onStream(channel: number, bytes: Buffer): boolean;
  /** A whole message on any other channel. */
  onControl(channel: number, message: Buffer): void;
  onMalformed(problem: string): void;
}

/** Sorts the pieces of WebSocket messages by channel. Text counts as binary, since Python's client sends both. */
export class ChannelReader {
  private channel: number | undefined;
  private readonly control = new ByteCollector();

  constructor(private readonly listener: ChannelListener) {}

  onPiece(piece: Buffer, { isFirst, isLast }: Piece): boolean {
    if (isFirst) this.channel = piece[0];
    const { channel, control, listener } = this;
    const bytes = isFirst ? piece.subarray(1) : piece;
    if (channel === undefined) return true;
    if (channel <= CHANNEL.stderr) return bytes.length === 0 || listener.onStream(channel, bytes);

    if (control.length + bytes.length > MAX_CONTROL_BYTES) {
      this.channel = undefined;
      control.take();
      listener.onMalformed(`a message on channel ${channel} is over ${MAX_CONTROL_BYTES} bytes`);
      return true;
    }
    control.append(bytes);
    if (isLast) listener.onControl(channel, control.take());
    return true;
  }
}
