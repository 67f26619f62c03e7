import type { IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import { hasBody, offeredProtocols } from './incoming.js';

const MAX_EARLY_BYTES = 256 * 1024;

/**
 * A request to switch protocols, until it is accepted. What the caller sends meanwhile is held here
 * and not left unread, because an unread socket does not show that the caller has left.
 */
export class Upgrade {
  readonly protocols: string;
  private readonly socket: Socket;
  private early: Buffer[] = [];
  private earlyBytes = 0;

  constructor(request: IncomingMessage, head: Buffer) {
    this.protocols = offeredProtocols(request);
    this.socket = request.socket.on('end', this.leave).resume();
    // One with a body is refused, and the body discarded so that its caller gets to read that.
    if (hasBody(request)) return;
    this.hold(head);
    this.socket.on('data', this.hold);
  }

  /** Hands over the socket, with the early bytes back in it. Its new reader must be attached in this tick. */
  accept(): Socket {
    const { socket } = this;
    socket.off('data', this.hold).off('end', this.leave).pause();
    if (this.earlyBytes > 0) socket.unshift(Buffer.concat(this.early));
    this.early = [];
    return socket.resume();
  }

  private readonly hold = (chunk: Buffer): void => {
    this.earlyBytes += chunk.length;
    if (this.earlyBytes > MAX_EARLY_BYTES) this.leave();
    else this.early.push(chunk);
  };

  private readonly leave = (): void => {
    this.socket.destroy();
  };
}
