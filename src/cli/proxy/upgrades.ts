// The library's own WebSockets are not used. It accepts a handshake before the app has, picks the subprotocol
// itself, and queues messages with no bound. Copying bytes leaves all of that to the two ends.
import { type IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import type { FastifyInstance } from 'fastify';
import { headOf } from './headers.js';
import type { Answer } from './upstream.js';

const handshakes = new WeakSet<IncomingMessage>();

export function isHandshake(request: IncomingMessage): boolean {
  return handshakes.has(request);
}

/** Gives handshakes to the app's routes, so that they meet the checks of any other request. */
export function routeUpgrades(app: FastifyInstance): void {
  app.server.on('upgrade', (request: IncomingMessage, socket: Socket, early: Buffer) => {
    const { upgrade, ...headers } = request.headers;
    socket.unshift(early);
    if (upgrade?.toLowerCase() !== 'websocket') {
      // Java's client offers h2c unasked. Node has stopped parsing, so the request is read again without the offer.
      socket.unshift(headOf(`${request.method} ${request.url} HTTP/${request.httpVersion}`, headers));
      app.server.emit('connection', socket);
      return;
    }
    handshakes.add(request);
    socket.on('error', () => {});
    // Node's server no longer reports that the caller has left, or that it can take more.
    const response = new ServerResponse(request);
    socket.on('end', () => response.socket && socket.destroy());
    socket.on('drain', () => response.emit('drain'));
    // After an earlier request whose answer is not yet whole, the connection is not free.
    try {
      response.assignSocket(socket);
    } catch {
      socket.destroy();
      return;
    }
    response.shouldKeepAlive = false;
    app.routing(
      request,
      response.on('finish', () => close(socket)),
    );
  });
}

/** Passes a 101 on, and then copies bytes. Nothing that the caller sent early has gone to the gateway before this. */
export function splice(response: ServerResponse, caller: Socket, { headers, body }: Answer): void {
  const gateway = body as Duplex;
  if (caller.destroyed) {
    gateway.destroy();
    return;
  }
  response.detachSocket(caller);
  const switching = { ...headers, connection: 'Upgrade', upgrade: 'websocket' };
  caller.write(headOf('HTTP/1.1 101 Switching Protocols', switching));
  caller.on('close', () => close(gateway)).pipe(gateway);
  gateway.on('close', () => close(caller)).pipe(caller);
}

function close(socket: Duplex): void {
  socket.end(() => socket.destroy());
}
