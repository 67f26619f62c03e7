import { EventEmitter, once } from 'node:events';
import type { IncomingMessage, Server } from 'node:http';
import { connect, type Socket } from 'node:net';
import websocket from '@fastify/websocket';
import type { FastifyInstance } from 'fastify';
import type { WebSocket } from 'ws';
import type { Address } from '../contract/address.js';
import { Refusal } from '../contract/refusal.js';
import type { Exchange } from './exchange.js';
import { withoutBearer } from './headers.js';
import { Attempt, CONNECT_TIMEOUT_MS, type Route } from './route.js';
import { CHANNEL_PROTOCOL, CLOSE, PLAIN_PROTOCOL, TUNNEL_OPTIONS, TunnelLink } from './tunnel-link.js';

const WEBSOCKET_KEY = /^[+/0-9A-Za-z]{22}==$/;

/** WebSockets that end at the gateway, each joined to one TCP connection. */
export class Tunnels {
  private readonly accepting = new WeakMap<IncomingMessage, Exchange>();

  private constructor(private readonly server: FastifyInstance['websocketServer']) {
    server.on('headers', (headers, request) =>
      headers.push(`X-Request-Id: ${this.accepting.get(request)?.id}`),
    );
    server.on('wsClientError', (error, _socket, request) =>
      this.accepting.get(request)?.fail(badHandshake(error.message)),
    );
  }

  static async on(app: FastifyInstance): Promise<Tunnels> {
    await app.register(websocket, {
      options: {
        // The plugin would accept upgrades from the real server before they are allowed.
        server: new EventEmitter() as Server,
        handleProtocols: (offered) => chooseProtocol([...offered]) ?? false,
        ...TUNNEL_OPTIONS,
        clientTracking: false,
      },
    });
    return new Tunnels(app.websocketServer);
  }

  /** Dials first, so that a port that is down is an HTTP refusal and not a WebSocket that closes at once. */
  async open(exchange: Exchange, address: Address, route: Route): Promise<void> {
    checkHandshake(exchange.request, address, route.servicePort);
    exchange.noteActivity();
    const socket = await dial(exchange, new Attempt(route));
    if (!socket || !exchange.upgrade) return;
    this.accepting.set(exchange.request, exchange);
    this.server.handleUpgrade(exchange.request, exchange.upgrade.accept(), Buffer.alloc(0), (webSocket) =>
      link(exchange, webSocket, socket, route.servicePort),
    );
  }
}

function chooseProtocol(offered: readonly string[]): string | undefined {
  return offered.find((protocol) => protocol === PLAIN_PROTOCOL || protocol === CHANNEL_PROTOCOL);
}

function checkHandshake({ method, headers }: IncomingMessage, { tail, query }: Address, port: number): void {
  if (tail.length > 1) throw badHandshake('a tunnel takes no path');
  if (
    method !== 'GET' ||
    headers['sec-websocket-version'] !== '13' ||
    !WEBSOCKET_KEY.test(headers['sec-websocket-key'] ?? '')
  ) {
    throw badHandshake('it must be a GET with a Sec-WebSocket-Key, for version 13');
  }
  const offered = withoutBearer(headers['sec-websocket-protocol'] ?? '');
  const protocol = chooseProtocol(offered);
  if (offered.length > 0 && !protocol)
    throw badHandshake(`offer no subprotocol, ${PLAIN_PROTOCOL} or ${CHANNEL_PROTOCOL}`);
  const ports = new URLSearchParams(query).getAll('ports');
  if ((protocol === CHANNEL_PROTOCOL || ports.length > 0) && ports.join() !== String(port)) {
    throw badHandshake(`?ports= must be ${port}, the port that the contract declares`);
  }
}

/** The connected socket, or undefined if the exchange has ended meanwhile. */
async function dial(exchange: Exchange, attempt: Attempt): Promise<Socket | undefined> {
  while (exchange.isOpen) {
    const { host, port } = attempt.endpoint;
    const socket = connect({
      host,
      port,
      allowHalfOpen: true,
      noDelay: true,
      keepAlive: true,
      keepAliveInitialDelay: 60_000,
    });
    const timer = setTimeout(() => socket.destroy(new Error('the connect timed out')), CONNECT_TIMEOUT_MS);
    try {
      await once(
        socket.on('error', () => {}),
        'connect',
      ).finally(() => clearTimeout(timer));
    } catch (error) {
      await attempt.moveOn(error);
      continue;
    }
    if (exchange.isOpen) {
      exchange.work = { release: () => socket.destroy() };
      return socket;
    }
    socket.destroy();
  }
  return undefined;
}

function link(exchange: Exchange, webSocket: WebSocket, socket: Socket, port: number): void {
  const tunnel = new TunnelLink(webSocket, socket, {
    toSocket(bytes) {
      exchange.bytesIn += bytes;
      exchange.noteActivity();
    },
    fromSocket(bytes) {
      exchange.bytesOut += bytes;
      exchange.noteActivity();
    },
  });
  if (webSocket.protocol === CHANNEL_PROTOCOL) tunnel.openChannels(port);
  exchange.status = 101;
  exchange.work = {
    // The link sees the WebSocket close, and still has bytes to deliver.
    release() {},
    interrupt: ({ code, message }) => tunnel.abort(code < 500 ? CLOSE.policy : CLOSE.goingAway, message),
  };
}

function badHandshake(problem: string): Refusal {
  return new Refusal(400, 'method', `invalid WebSocket handshake: ${problem}`);
}
