import type { Socket } from 'node:net';
import { ORDINARY_HEAD_BYTES } from '../message.js';

const MAX_BYTES = 8 * 1024 * 1024;

/**
 * Bounds the large heads that are still arriving, or wait for their turn: no caller answers for those yet.
 * The oldest gives way, since an honest one is whole within moments.
 */
export class HeadBudget {
  /** Oldest first. */
  private readonly held = new Map<Socket, number>();
  private bytes = 0;

  constructor(private readonly evict: (socket: Socket) => void) {}

  /** Says what the connection holds now. */
  set(socket: Socket, bytes: number): void {
    if (bytes <= ORDINARY_HEAD_BYTES || socket.destroyed) {
      if (this.bytes > 0) this.release(socket);
      return;
    }
    this.bytes += bytes - (this.held.get(socket) ?? 0);
    this.held.set(socket, bytes);
    for (const oldest of this.held.keys()) {
      if (this.bytes <= MAX_BYTES) return;
      this.release(oldest);
      this.evict(oldest);
    }
  }

  release(socket: Socket): void {
    this.bytes -= this.held.get(socket) ?? 0;
    this.held.delete(socket);
  }
}
