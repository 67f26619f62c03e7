import type { Socket } from 'node:net';
import type { FastifyInstance, FastifyRequest } from 'fastify';
import { clock } from '../../support/clock.js';

const KEEP_ALIVE_MS = 30_000;
const HANDSHAKE_TIMEOUT_MS = 10_000;

const timers = new WeakMap<Socket, NodeJS.Timeout>();

/** The WebSocket plugin leaves a connection open if its request reaches no hook, as with a malformed path. */
export function boundHandshakes(app: FastifyInstance): void {
  app.server.on('upgrade', ({ socket }) => {
    const timer = clock.setTimeout(() => socket.destroy(), HANDSHAKE_TIMEOUT_MS);
    timers.set(socket, timer);
    socket.setKeepAlive(true, KEEP_ALIVE_MS).once('close', () => clock.clear(timer));
  });
}

/** Each WebSocket's handler calls this. */
export function endHandshake({ socket }: FastifyRequest): void {
  clock.clear(timers.get(socket));
}
