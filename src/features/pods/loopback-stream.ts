import { ClosedPort } from '../../contract/refusal.js';
import type { ByteStream, StreamListener } from '../../http/byte-stream.js';
import type { Piece } from '../../http/websocket/frames.js';
import { WebSocketEnd } from '../../http/websocket/websocket-end.js';
import { CLOSE, DATA_CHANNEL, ERROR_CHANNEL } from '../../protocol/tunnel.js';
import { clock } from '../../support/clock.js';

/** Each channel begins with the port's number. */
const PORT_BYTES = 2;
const MAX_ERROR_LENGTH = 2048;
/** The protocol has no half-close. So after the caller's end, this much silence from the Pod ends the connection. */
const SILENCE_MS = 5000;

/** A connection to a Pod's loopback through `pods/portforward`, as plain bytes. */
export class LoopbackStream implements ByteStream {
  private readonly webSocket: WebSocketEnd;
  private listener: StreamListener | undefined;
  private channel: number | undefined;
  private readonly bytesToSkip = [PORT_BYTES, PORT_BYTES];
  private error = '';
  private isPaused = false;
  private silence: NodeJS.Timeout | undefined;

  constructor(
    private readonly stream: ByteStream,
    private readonly port: number,
  ) {
    this.webSocket = new WebSocketEnd('client', stream, {
      onPiece: (bytes, piece) => this.receive(bytes, piece),
      onDrain: () => this.listener?.onDrain(),
      onClose: (code) => this.close(code),
    });
  }

  read(listener: StreamListener): void {
    this.listener = listener;
    this.webSocket.start();
  }

  resume(): void {
    this.isPaused = false;
    this.silence?.refresh();
    this.webSocket.resume();
  }

  charge(bytes: number): void {
    this.stream.charge(bytes);
  }

  write(chunk: Buffer): boolean {
    return chunk.length === 0 || this.webSocket.send(chunk, DATA_CHANNEL);
  }

  sendQueue(): Promise<number> {
    return this.stream.sendQueue();
  }

  end(): void {
    // The close goes behind what was written, so that all of that still arrives.
    const close = (): unknown => this.isPaused || this.webSocket.close(CLOSE.normal);
    this.silence ??= clock.setTimeout(close, SILENCE_MS).unref();
  }

  destroy(): void {
    this.stream.destroy();
  }

  reset(): void {
    this.stream.destroy();
  }

  private receive(piece: Buffer, { isFirst }: Piece): boolean {
    if (isFirst) this.channel = piece[0];
    const { channel = -1, bytesToSkip } = this;
    const payload = isFirst ? piece.subarray(1) : piece;
    const bytes = payload.subarray(bytesToSkip[channel]);
    if (bytesToSkip[channel]) bytesToSkip[channel] -= payload.length - bytes.length;
    if (channel === ERROR_CHANNEL) this.error = `${this.error}${bytes}`.slice(-MAX_ERROR_LENGTH);
    if (channel !== DATA_CHANNEL || bytes.length === 0) return true;
    this.silence?.refresh();
    if (this.listener?.onData(bytes) === false) this.isPaused = true;
    return !this.isPaused;
  }

  private close(code: number): void {
    const { listener, error, port } = this;
    clock.clear(this.silence);
    this.stream.destroy();
    if (/connection refused/i.test(error)) listener?.onClose(new ClosedPort(port));
    else if (error || (code !== CLOSE.normal && code !== CLOSE.noCode))
      listener?.onClose(new Error(error || 'the connection to the node was cut'));
    else {
      listener?.onEnd();
      listener?.onClose(undefined);
    }
  }
}
