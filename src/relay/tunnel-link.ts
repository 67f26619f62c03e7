import type { Socket } from 'node:net';
import type { WebSocket } from 'ws';
import { cutToBytes } from '../contract/exec.js';

export const PLAIN_PROTOCOL = 'tunnel.sluice.dev';
export const CHANNEL_PROTOCOL = 'v4.channel.k8s.io';

/** What a WebSocket needs on either end of a tunnel. */
export const TUNNEL_OPTIONS = {
  // A message is held whole before it is passed on, so this bounds a tunnel's memory.
  maxPayload: 2 * 1024 * 1024,
  // The close waits behind megabytes in kernel buffers, which a slow reader must be given time for.
  closeTimeout: 60 * 60_000,
  autoPong: false,
  perMessageDeflate: false,
};

/** RFC 6455, section 7.4.1. */
export const CLOSE = {
  normal: 1000,
  goingAway: 1001,
  unsupported: 1003,
  noCode: 1005,
  policy: 1008,
  error: 1011,
};

const DATA_CHANNEL = 0;
const ERROR_CHANNEL = 1;
const HIGH_WATER_BYTES = 256 * 1024;
const MAX_REASON_BYTES = 123;
const PING_MS = 20_000;
const CLOSE_GRACE_MS = 1000;
const FLUSH_MS = 60_000;

export interface Traffic {
  toSocket(bytes: number): void;
  fromSocket(bytes: number): void;
}

/**
 * Joins a WebSocket to a TCP socket, with backpressure both ways. The gateway and the client each
 * run one. The WebSocket needs `TUNNEL_OPTIONS`, and the socket `allowHalfOpen: true`.
 */
export class TunnelLink {
  private readonly channelled: boolean;
  private unsent = 0;

  constructor(
    private readonly webSocket: WebSocket,
    private readonly socket: Socket,
    private readonly traffic?: Traffic,
  ) {
    this.channelled = webSocket.protocol === CHANNEL_PROTOCOL;
    const pinger = setInterval(() => this.isKeepingUp() && webSocket.ping(), PING_MS);
    webSocket
      .on('message', (data, isBinary) => this.receive(data as Buffer, isBinary))
      // Pongs for a peer that never reads would pile up without bound.
      .on('ping', (data) => this.isKeepingUp() && webSocket.pong(data))
      .on('error', () => this.abort(CLOSE.error, ''))
      .on('close', (code) => {
        clearInterval(pinger);
        if (code === CLOSE.normal || code === CLOSE.noCode) this.flushSocket();
        else this.reset();
      });
    socket
      .on('data', (chunk: Buffer) => this.forward(chunk))
      .on('drain', () => webSocket.resume())
      // The channel framing has no half-close.
      .on('end', () => (this.channelled ? this.finish() : this.send('eof')))
      .on('error', () => this.abort(CLOSE.error, 'the connection was reset'))
      .on('close', () => this.finish())
      .resume();
  }

  /** Kubernetes' clients expect each channel to begin with the port. */
  openChannels(port: number): void {
    for (const channel of [DATA_CHANNEL, ERROR_CHANNEL])
      this.send(Buffer.of(channel, port & 0xff, port >> 8));
  }

  /** Ends both sides now, and tells the peer why. */
  abort(code: number, reason: string): void {
    const { webSocket } = this;
    this.reset();
    if (webSocket.readyState === webSocket.CLOSED) return;
    if (this.channelled) webSocket.send(Buffer.concat([Buffer.of(ERROR_CHANNEL), Buffer.from(reason)]));
    webSocket.close(code, cutToBytes(reason, MAX_REASON_BYTES));
    webSocket.resume();
    const timer = setTimeout(() => webSocket.terminate(), CLOSE_GRACE_MS);
    webSocket.once('close', () => clearTimeout(timer));
  }

  private receive(data: Buffer, isBinary: boolean): void {
    if (!isBinary && !this.channelled && data.toString() === 'eof') {
      this.socket.end();
    } else if (!isBinary || (this.channelled && data.length > 0 && data[0] !== DATA_CHANNEL)) {
      this.abort(
        CLOSE.unsupported,
        this.channelled ? 'send binary messages on channel 0' : 'the only text message is "eof"',
      );
    } else if (this.socket.writable) {
      const bytes = this.channelled ? data.subarray(1) : data;
      this.traffic?.toSocket(bytes.length);
      if (!this.socket.write(bytes)) this.webSocket.pause();
    }
  }

  private forward(chunk: Buffer): void {
    if (this.webSocket.readyState !== this.webSocket.OPEN) return;
    this.traffic?.fromSocket(chunk.length);
    this.send(this.channelled ? Buffer.concat([Buffer.of(DATA_CHANNEL), chunk]) : chunk);
    if (!this.isKeepingUp()) this.socket.pause();
  }

  private send(message: Buffer | string): void {
    this.unsent++;
    this.webSocket.send(message, () => {
      if (--this.unsent === 0) this.socket.resume();
    });
  }

  private isKeepingUp(): boolean {
    return this.webSocket.bufferedAmount < HIGH_WATER_BYTES;
  }

  private finish(): void {
    this.webSocket.close(CLOSE.normal);
    this.webSocket.resume();
  }

  private flushSocket(): void {
    const { socket } = this;
    if (socket.destroyed) return;
    const timer = setTimeout(() => this.reset(), FLUSH_MS);
    socket
      .once('close', () => clearTimeout(timer))
      .end()
      .resume();
  }

  /** A reset, so that a cut stream does not look complete. A socket that is shutting down cannot be reset. */
  private reset(): void {
    const { socket } = this;
    if (socket.destroyed || (socket.writableEnded && socket.writableLength === 0)) socket.destroy();
    else socket.resetAndDestroy();
  }
}
