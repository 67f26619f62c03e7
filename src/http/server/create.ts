import { createServer, type Server, type Socket } from 'node:net';
import { createServer as createTlsServer, type Server as TlsServer } from 'node:tls';
import { clock } from '../../support/clock.js';
import type { ClosingCause, HttpServer, ServerOptions } from '../server.js';
import { ConnectionLimiter } from './connection-limiter.js';
import { Http1Connection } from './http1-connection.js';

const SWEEP_MS = 1000;
const TCP_KEEP_ALIVE_MS = 60_000;
/** So that a paused socket reads no further ahead than one chunk. */
const HIGH_WATER_MARK = 1;

export function createHttpServer(options: ServerOptions): HttpServer {
  return new SocketServer(options);
}

class SocketServer implements HttpServer {
  readonly listener: Server;
  readonly tls: TlsServer | undefined;
  private readonly connections = new Set<Http1Connection>();
  private readonly limiter: ConnectionLimiter;
  private readonly sweeper = clock.setInterval(() => this.sweep(), SWEEP_MS).unref();

  constructor(private readonly options: ServerOptions) {
    const { tls, requestCert, limits } = options;
    this.limiter = new ConnectionLimiter(limits, () => this.oldestIdle());
    const socketOptions = {
      allowHalfOpen: true,
      noDelay: true,
      highWaterMark: HIGH_WATER_MARK,
      // A quiet stream would never notice a caller whose machine has gone.
      keepAlive: true,
      keepAliveInitialDelay: TCP_KEEP_ALIVE_MS,
    };
    // A listener of its own comes before the TLS server, so that a refused connection costs no handshake.
    this.listener = createServer(socketOptions, (socket) => this.accept(socket));
    this.listener.once('listening', () => this.listener.on('error', options.onError));
    if (!tls) return;
    const handshake = {
      requestCert,
      rejectUnauthorized: false,
      handshakeTimeout: Math.ceil(limits.stallTimeoutMs),
    };
    this.tls = createTlsServer({ ...socketOptions, ...tls, ...handshake, ALPNProtocols: ['http/1.1'] })
      .on('secureConnection', (socket) => this.serve(socket, this.limiter.noteHandshake(socket)))
      .on('tlsClientError', (error: NodeJS.ErrnoException, socket) => {
        if (error.code === 'ERR_TLS_HANDSHAKE_TIMEOUT') this.limiter.countClosing('handshake');
        socket.destroy();
      });
  }

  get connectionCount(): number {
    return this.limiter.count;
  }

  get closings(): ReadonlyMap<ClosingCause, number> {
    return this.limiter.closings;
  }

  close(): void {
    this.listener.close();
    this.closeIdleConnections();
  }

  closeIdleConnections(): void {
    for (const connection of this.connections) if (connection.isIdle) connection.socket.destroy();
  }

  destroyConnections(): void {
    clock.clear(this.sweeper);
    for (const { socket } of this.connections) socket.destroy();
    this.limiter.destroyAll();
  }

  private accept(socket: Socket): void {
    if (!this.limiter.admit(socket, addressOf(socket))) return;
    if (this.tls) this.tls.emit('connection', socket);
    else this.serve(socket, socket);
  }

  private serve(socket: Socket, tcp: Socket | undefined): void {
    const connection = new Http1Connection(socket, tcp, addressOf(socket), this.options, this.limiter);
    this.connections.add(connection);
    socket.on('close', () => this.connections.delete(connection));
  }

  private oldestIdle(): Socket | undefined {
    for (const { isIdle, socket } of this.connections) if (isIdle && !socket.destroyed) return socket;
    return undefined;
  }

  private sweep(): void {
    const now = clock.now();
    for (const connection of this.connections) connection.sweep(now);
  }
}

/** A listener on `::` shows an IPv4 peer as an IPv6 address. */
function addressOf({ remoteAddress = '' }: Socket): string {
  return remoteAddress.replace(/^::ffff:(?=\d+\.)/, '');
}
