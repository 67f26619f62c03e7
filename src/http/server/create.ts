import { createServer, type Server, type Socket } from 'node:net';
import { createServer as createTlsServer, type Server as TlsServer } from 'node:tls';
import { clock } from '../../support/clock.js';
import type { ClosingCause, HttpServer, ServerOptions } from '../server.js';
import { ConnectionLimiter } from './connection-limiter.js';
import { HeadBudget } from './head-budget.js';
import { ServerConnection } from './http1-connection.js';
import type { ConnectionOwner } from './owner.js';

const SWEEP_MS = 1000;
const TCP_KEEP_ALIVE_MS = 60_000;
/** So that a paused socket reads no further ahead than one chunk. */
const HIGH_WATER_MARK = 1;

export function createHttpServer(options: ServerOptions): HttpServer {
  return new SocketServer(options);
}

class SocketServer implements HttpServer, ConnectionOwner {
  readonly listener: Server;
  readonly tls: TlsServer | undefined;
  readonly closings = new Map<ClosingCause, number>();
  readonly heads = new HeadBudget((socket) => {
    this.onLimit('evicted');
    socket.destroy();
  });
  private readonly connections = new Set<ServerConnection>();
  /** Those that have yet to bring a request, oldest first. By peer, which a TCP socket shares with its TLS socket. */
  private readonly unproven = new Map<string, Socket>();
  private readonly limiter: ConnectionLimiter;
  private readonly sweeper = clock.setInterval(() => this.sweep(), SWEEP_MS).unref();

  constructor(readonly options: ServerOptions) {
    const { tls, requestCert, limits } = options;
    this.limiter = new ConnectionLimiter(limits);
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
      .on('secureConnection', (socket) => this.serve(socket))
      .on('tlsClientError', (error: NodeJS.ErrnoException, socket) => {
        if (error.code === 'ERR_TLS_HANDSHAKE_TIMEOUT') this.onLimit('handshake');
        socket.destroy();
      });
  }

  get connectionCount(): number {
    return this.limiter.count;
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

  onProven(connection: ServerConnection): void {
    this.unproven.delete(peerOf(connection.socket));
  }

  onLimit(cause: ClosingCause): void {
    this.closings.set(cause, (this.closings.get(cause) ?? 0) + 1);
  }

  onClosed(connection: ServerConnection): void {
    this.connections.delete(connection);
    this.heads.release(connection.socket);
  }

  private accept(socket: Socket): void {
    const address = addressOf(socket);
    const refusal = this.limiter.admit(socket, address, () => this.evict());
    if (refusal) {
      this.onLimit(refusal);
      socket.destroy();
      return;
    }
    const peer = peerOf(socket);
    this.unproven.set(peer, socket);
    socket.on('close', () => this.unproven.delete(peer));
    if (this.tls) this.tls.emit('connection', socket);
    else this.serve(socket);
  }

  private serve(socket: Socket): void {
    const peer = peerOf(socket);
    const tcp = this.unproven.get(peer);
    this.connections.add(new ServerConnection(socket, tcp, addressOf(socket), this));
    if (tcp) this.unproven.set(peer, socket);
  }

  /** Makes room for a new connection, at the cost of one that carries no request. */
  private evict(): boolean {
    const [silent] = this.unproven;
    const victim = silent?.[1] ?? this.oldestIdle();
    if (!victim) return false;
    this.onLimit('evicted');
    if (silent) this.unproven.delete(silent[0]);
    victim.destroy();
    return true;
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

function peerOf({ remoteAddress, remotePort }: Socket): string {
  return `${remoteAddress} ${remotePort}`;
}

/** A listener on `::` shows an IPv4 peer as an IPv6 address. */
function addressOf({ remoteAddress = '' }: Socket): string {
  return remoteAddress.replace(/^::ffff:(?=\d+\.)/, '');
}
