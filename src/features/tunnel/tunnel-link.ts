import { Refusal } from '../../contract/refusal.js';
import type { Downstream, Upstream } from '../../core/relay/downstream.js';
import type { ByteStream } from '../../http/byte-stream.js';
import type { Piece } from '../../http/websocket/frames.js';
import { WebSocketEnd } from '../../http/websocket/websocket-end.js';
import {
  CLOSE,
  DATA_CHANNEL,
  END_OF_STREAM,
  ERROR_CHANNEL,
  MAX_MESSAGE_BYTES,
} from '../../protocol/tunnel.js';
import { StallTimer } from '../../support/stall-timer.js';

/** How long the workload may read none of what was sent before a normal close. */
const FLUSH_MS = 60_000;

/** Joins a caller's WebSocket to a workload's TCP connection, with backpressure both ways. */
export class TunnelLink implements Upstream {
  private readonly webSocket: WebSocketEnd;
  private text = '';
  private flushTimer: StallTimer | undefined;
  private isWorkloadOpen = true;

  /** `channelPort` is given for Kubernetes' channel protocol, where each channel begins with the port. */
  constructor(
    private readonly downstream: Downstream,
    caller: ByteStream,
    private readonly workload: ByteStream,
    private readonly channelPort: number | undefined,
  ) {
    const listener = {
      onPiece: (bytes: Buffer, piece: Piece) => this.fromCaller(bytes, piece),
      onDrain: () => workload.resume(),
      onClose: (code: number) => this.onCallerClose(code),
    };
    this.webSocket = new WebSocketEnd('server', caller, listener, MAX_MESSAGE_BYTES);
  }

  start(): void {
    const { webSocket, channelPort } = this;
    this.downstream.upstream = this;
    if (channelPort !== undefined) {
      for (const channel of [DATA_CHANNEL, ERROR_CHANNEL])
        webSocket.send(Buffer.of(channelPort, channelPort >> 8), channel);
    }
    this.workload.read({
      onData: (chunk) => this.fromWorkload(chunk),
      onDrain: () => webSocket.resume(),
      // The channel protocol has no half-close.
      onEnd: () =>
        channelPort === undefined ? webSocket.sendText(END_OF_STREAM) : webSocket.close(CLOSE.normal),
      onClose: (error) => this.onWorkloadClose(error),
    });
    webSocket.start();
  }

  /** The link sees the WebSocket close for itself, and may still have bytes to deliver. */
  release(): void {}

  interrupt({ code, message }: Refusal): void {
    this.abort(code < 500 ? CLOSE.policy : CLOSE.goingAway, message);
  }

  private fromCaller(bytes: Buffer, piece: Piece): boolean {
    const hasChannel = this.channelPort !== undefined && piece.isFirst && bytes.length > 0;
    if (!piece.isBinary || (hasChannel && bytes[0] !== DATA_CHANNEL)) {
      this.takeOther(bytes, piece);
      return true;
    }
    const data = hasChannel ? bytes.subarray(1) : bytes;
    this.downstream.bytesIn += data.length;
    this.downstream.noteInput(data);
    return !this.isWorkloadOpen || this.workload.write(data);
  }

  private takeOther(bytes: Buffer, { isFirst, isLast }: Piece): void {
    this.text = (isFirst ? '' : this.text) + bytes.toString('latin1', 0, END_OF_STREAM.length + 1);
    if (this.channelPort !== undefined) this.abort(CLOSE.unsupported, 'send binary messages on channel 0');
    else if (isLast && this.text === END_OF_STREAM) this.workload.end();
    else if (isLast || !END_OF_STREAM.startsWith(this.text)) {
      this.text = '?';
      this.abort(CLOSE.unsupported, `the only text message is "${END_OF_STREAM}"`);
    }
  }

  private fromWorkload(chunk: Buffer): boolean {
    if (this.flushTimer) return true;
    this.downstream.bytesOut += chunk.length;
    this.downstream.noteActivity();
    this.downstream.noteOutput();
    return this.webSocket.send(chunk, this.channelPort === undefined ? undefined : DATA_CHANNEL);
  }

  private onCallerClose(code: number): void {
    const { workload } = this;
    if (!this.isWorkloadOpen) return;
    if (code !== CLOSE.normal && code !== CLOSE.noCode) {
      workload.reset();
      return;
    }
    this.flushTimer = new StallTimer(
      FLUSH_MS,
      () => workload.sendQueue(),
      () => workload.reset(),
    );
    workload.end();
    workload.resume();
  }

  private onWorkloadClose(error: Error | undefined): void {
    this.flushTimer?.stop();
    if (error instanceof Refusal) this.downstream.fail(error);
    else if (error) this.abort(CLOSE.error, 'the connection was reset');
    else this.webSocket.close(CLOSE.normal);
    this.isWorkloadOpen = false;
  }

  /** Ends both sides now, and tells the caller why. */
  private abort(code: number, reason: string): void {
    this.isWorkloadOpen = false;
    this.workload.reset();
    if (this.channelPort !== undefined) this.webSocket.send(Buffer.from(reason), ERROR_CHANNEL);
    this.webSocket.close(code, reason);
  }
}
