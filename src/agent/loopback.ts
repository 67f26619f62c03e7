import { once } from 'node:events';
import { type AddressInfo, connect, type Server, type Socket } from 'node:net';
import { finished } from 'node:stream';
import type { FastifyInstance, FastifyRequest } from 'fastify';
import { isPort } from '../contract/names.js';
import { Refusal } from '../contract/refusal.js';
import { joinTunnel } from '../protocol/join-tunnel.js';
import { LOOPBACK_PATH } from '../protocol/tunnel.js';
import { endHandshake } from './server/handshakes.js';

/** A call names only a port, so no other host can be reached. */
const HOSTS = ['127.0.0.1', '::1'];
const MAX_CONNECTIONS = 256;

/** A tunnel to a port on the workload's own loopback. It dials first, so that a closed port is an HTTP refusal. */
export function serveLoopback(app: FastifyInstance, ownServers: readonly Server[]): void {
  const dialled = new WeakMap<FastifyRequest, Socket>();
  const open = new Set<Socket>();

  const preHandler = async (request: FastifyRequest<{ Querystring: { port?: string } }>): Promise<void> => {
    const port = Number(request.query.port);
    if (!isPort(port)) throw new Refusal(400, 'parse', 'port: must be a number from 1 to 65535');
    if (ownServers.some((server) => (server.address() as AddressInfo | null)?.port === port))
      throw new Refusal(403, 'authorize', `port ${port} is the agent's own`);
    for (const host of HOSTS) {
      if (open.size >= MAX_CONNECTIONS)
        throw new Refusal(429, 'limit', `${MAX_CONNECTIONS} connections to loopback are open already`);
      const socket = connect({ host, port, allowHalfOpen: true, noDelay: true });
      open.add(socket.on('error', () => {}).on('close', () => open.delete(socket)));
      if (!(await once(socket, 'connect').then(Boolean, () => false))) continue;
      dialled.set(request, socket);
      // The handshake may yet fail.
      finished(request.socket, () => dialled.get(request)?.destroy());
      return;
    }
    throw new Refusal(502, 'relay', `nothing listens on port ${port}`);
  };

  app.get(LOOPBACK_PATH, { websocket: true, preHandler }, (webSocket, request) => {
    const socket = dialled.get(request);
    dialled.delete(request);
    endHandshake(request);
    if (!socket || socket.destroyed) webSocket.terminate();
    else joinTunnel(webSocket, socket);
  });
}
