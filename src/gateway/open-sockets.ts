import type { Server, Socket } from 'node:net';

const PROBE_MS = 2000;
const NO_BYTES = Buffer.alloc(0);

/** Every caller's connection, upgraded ones included, which the server itself loses sight of. */
export class OpenSockets {
  private readonly sockets = new Set<Socket>();
  private readonly prober = setInterval(() => this.probe(), PROBE_MS).unref();

  constructor(server: Server) {
    const { sockets } = this;
    function forget(this: Socket): void {
      sockets.delete(this);
    }
    const track = (socket: Socket): void => void sockets.add(socket.on('close', forget));
    server.on('connection', track).on('secureConnection', track);
  }

  destroyAll(): void {
    clearInterval(this.prober);
    for (const socket of this.sockets) socket.destroy();
  }

  /** Nothing watches a socket that backpressure has paused. Writing no bytes fails if its caller has gone. */
  private probe(): void {
    for (const socket of this.sockets) {
      if (socket.isPaused() && socket.writable && socket.writableLength === 0) socket.write(NO_BYTES);
    }
  }
}
