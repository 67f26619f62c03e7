import type { Server, ServerResponse } from 'node:http';
import { Server as TlsServer } from 'node:https';
import type { Socket } from 'node:net';

const SWEEP_MS = 2000;
/** Longer than a load balancer keeps an idle connection, so that it is never the gateway that closes one first. */
const IDLE_MS = 120_000;
const NO_BYTES = Buffer.alloc(0);

/** The answer that a connection is carrying, if any. Node has no public name for it. */
export function responseOn(socket: object): ServerResponse | undefined {
  return (socket as { _httpMessage?: ServerResponse | null })._httpMessage ?? undefined;
}

/** Every caller's connection, upgraded ones included, which the server itself loses sight of. */
export class OpenSockets {
  /** With how much had been written to each, and since when that has been so. */
  private readonly sockets = new Map<Socket, { written: number; since: number }>();
  private readonly sweeper = setInterval(() => this.sweep(), SWEEP_MS).unref();

  constructor(private readonly server: Server) {
    const { sockets } = this;
    function forget(this: Socket): void {
      sockets.delete(this);
    }
    const track = (socket: Socket): void => {
      sockets.set(socket.on('close', forget), { written: 0, since: performance.now() });
    };
    server.on('connection', track).on('secureConnection', track);
  }

  destroyAll(): void {
    clearInterval(this.sweeper);
    for (const socket of this.sockets.keys()) socket.destroy();
  }

  private sweep(): void {
    const now = performance.now();
    const isSecure = this.server instanceof TlsServer;
    for (const [socket, seen] of this.sockets) {
      // The bare socket under a TLS one is kept only to be destroyed.
      if (isSecure !== 'encrypted' in socket) continue;
      // Nothing watches a socket that backpressure has paused. Writing no bytes fails if its caller has gone.
      if (socket.isPaused() && socket.writable && socket.writableLength === 0) socket.write(NO_BYTES);

      // This stands in for Node's keepAliveTimeout, which makes and clears a timer for every request.
      if (responseOn(socket) || socket.bytesWritten !== seen.written) {
        seen.written = socket.bytesWritten;
        seen.since = now;
      } else if (now - seen.since >= IDLE_MS) {
        socket.destroy();
      }
    }
  }
}
