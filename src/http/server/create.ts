import { createServer, type Socket } from 'node:net';
import { createServer as createTlsServer } from 'node:tls';
import { clock } from '../../support/clock.js';
import { withLentReads } from '../accepted-socket.js';
import type { HttpServer, ServerOptions } from '../server.js';
import { ConnectionLimiter } from './connection-limiter.js';
import { Http1Connection } from './http1-connection.js';
import { Http2Connection } from './http2-connection.js';

const SWEEP_MS = 1000;
const TCP_KEEP_ALIVE_MS = 60_000;
const SOCKET_OPTIONS = {
  allowHalfOpen: true,
  noDelay: true,
  // So that a paused socket reads no further ahead than one chunk.
  highWaterMark: 1,
  // A quiet stream would never notice a caller whose machine has gone.
  keepAlive: true,
  keepAliveInitialDelay: TCP_KEEP_ALIVE_MS,
};

export function createHttpServer(options: ServerOptions): HttpServer {
  const connections = new Set<Http1Connection | Http2Connection>();
  const limiter = new ConnectionLimiter(options.limits, oldestIdle);
  const sweeper = clock.setInterval(sweep, SWEEP_MS).unref();
  const tls =
    options.tls &&
    createTlsServer({
      ...SOCKET_OPTIONS,
      ...options.tls,
      requestCert: options.requestCert,
      rejectUnauthorized: false,
      handshakeTimeout: Math.ceil(options.limits.stallTimeoutMs),
      ALPNProtocols: ['h2', 'http/1.1'],
    });
  tls?.on('secureConnection', (socket) => serve(socket, limiter.noteHandshake(socket)));
  tls?.on('tlsClientError', (error: NodeJS.ErrnoException, socket) => {
    if (error.code === 'ERR_TLS_HANDSHAKE_TIMEOUT') limiter.countClosing('handshake');
    socket.destroy();
  });
  // A listener of its own comes before the TLS server, so that a refused connection costs no handshake.
  const listener = createServer({ ...SOCKET_OPTIONS, pauseOnConnect: !tls }, (accepted) => {
    const socket = tls ? accepted : withLentReads(accepted);
    if (!limiter.admit(socket, addressOf(socket))) return;
    if (tls) tls.emit('connection', socket);
    else serve(socket, socket);
  });
  listener.once('listening', () => listener.on('error', options.onError));

  function serve(socket: Socket, tcp: Socket | undefined): void {
    const address = addressOf(socket);
    // HTTP/2's preface begins as a request does, so every connection starts as HTTP/1.1.
    let served: Http1Connection | Http2Connection = new Http1Connection(
      socket,
      tcp,
      address,
      options,
      limiter,
      (connection) => {
        connections.delete(served);
        served = new Http2Connection(connection, address, options, limiter);
        connections.add(served);
      },
    );
    connections.add(served);
    socket.on('close', () => connections.delete(served));
  }

  function oldestIdle(): Socket | undefined {
    for (const { isIdle, socket } of connections) if (isIdle && !socket.destroyed) return socket;
    return undefined;
  }

  function sweep(): void {
    const now = clock.now();
    for (const connection of connections) connection.sweep(now);
  }

  function closeIdleConnections(): void {
    for (const connection of connections) connection.retire();
  }

  return {
    listener,
    tls,
    get connectionCount() {
      return limiter.sockets.size;
    },
    get idleSessionBytes() {
      return limiter.idleSessionBytes;
    },
    closings: limiter.closings,
    close() {
      listener.close();
      closeIdleConnections();
    },
    closeIdleConnections,
    destroyConnections() {
      clock.clear(sweeper);
      for (const { socket } of connections) socket.destroy();
      for (const socket of limiter.sockets) socket.destroy();
    },
  };
}

/** A listener on `::` shows an IPv4 peer as an IPv6 address. */
function addressOf({ remoteAddress = '' }: Socket): string {
  return remoteAddress.replace(/^::ffff:(?=\d+\.)/, '');
}
