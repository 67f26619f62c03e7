import { randomUUID } from 'node:crypto';
import { createServer, type IncomingMessage, type Server, ServerResponse, STATUS_CODES } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import type { SecureContextOptions } from 'node:tls';
import type { Config } from '../config/load.js';
import { Refusal } from '../contract/refusal.js';
import { GatewayRequest } from '../relay/incoming.js';
import { Upgrade } from '../relay/upgrade.js';
import { lingerAtClose } from '../support/linger.js';
import { responseOn } from './open-sockets.js';

export type Handler = (request: IncomingMessage, response: ServerResponse, upgrade?: Upgrade) => void;

const MAX_PIPELINED = 32;
const TCP_KEEP_ALIVE_MS = 60_000;

/** The callers' listener. Whatever way a request arrives, it reaches `handle` with a response to answer on. */
export function createCallerServer(
  config: Config,
  tls: SecureContextOptions | undefined,
  handle: Handler,
): Server {
  const headMs = Math.ceil(config.limits.headSeconds * 1000);
  const options = {
    IncomingMessage: GatewayRequest,
    // OpenSockets closes idle connections.
    keepAliveTimeout: 0,
    headersTimeout: headMs,
    connectionsCheckingInterval: 1000,
    // Deadlines belong to the verb.
    requestTimeout: 0,
    // Checked in the parse step, where the refusal is a Status.
    requireHostHeader: false,
    // A quiet stream would never notice a caller whose machine has gone.
    keepAlive: true,
    keepAliveInitialDelay: TCP_KEEP_ALIVE_MS,
  };
  // Asked for and not required: callers with a token have none. Aggregation looks at what was verified.
  const clientCertificates = { requestCert: config.aggregation, rejectUnauthorized: false };
  const server: Server = tls
    ? createTlsServer({ ...options, ...tls, ...clientCertificates, handshakeTimeout: headMs })
    : createServer(options);
  const serve: Handler = (request, response, upgrade) => {
    // What comes behind a connection's last answer could not get one, so it must not run.
    if (request.socket.writable) handle(request, response, upgrade);
  };
  const onRequest: Handler = (request, response) => {
    if (response.socket) serve(request, response);
    else awaitTurn(request, response, serve);
  };
  const onUpgrade = (request: IncomingMessage, socket: Duplex, head: Buffer): void => {
    socket.on('error', () => {});
    attachResponse(request, new Upgrade(request, head), serve);
  };
  return server
    .on(tls ? 'secureConnection' : 'connection', lingerAtClose)
    .on('request', onRequest)
    .on('checkContinue', onRequest)
    .on('checkExpectation', onRequest)
    .on('upgrade', onUpgrade)
    .on('connect', onUpgrade)
    .on('clientError', refuseMalformed);
}

const pipelined = new WeakMap<Socket, number>();

/** Node never closes a pipelined response whose caller leaves before its turn, so nothing may start until then. */
function awaitTurn(request: IncomingMessage, response: ServerResponse, handle: Handler): void {
  const { socket } = request;
  const count = (change: number): number => {
    const waiting = (pipelined.get(socket) ?? 0) + change;
    pipelined.set(socket, waiting);
    return waiting;
  };
  if (count(1) > MAX_PIPELINED) socket.destroy();
  response.once('socket', () => {
    count(-1);
    // Node is still in the middle of handing the socket over.
    process.nextTick(handle, request, response);
  });
}

/** Node gives an upgrade a bare socket. With a response on it, any answer but a 101 takes the usual path. */
function attachResponse(request: IncomingMessage, upgrade: Upgrade, handle: Handler): void {
  const { socket } = request;
  const earlier = responseOn(socket);
  if (socket.destroyed || (earlier && !earlier.writableEnded)) {
    // Node no longer looks after an answer that is still under way on this connection.
    socket.destroy();
  } else if (earlier) {
    // Over TLS, a caller can have all of an answer before Node has heard that it was sent.
    earlier.once('close', () => attachResponse(request, upgrade, handle));
  } else {
    const response = new ServerResponse(request);
    response.assignSocket(socket);
    response.shouldKeepAlive = false;
    response.on('finish', () => socket.destroySoon());
    socket.on('drain', () => response.emit('drain'));
    handle(request, response, upgrade);
  }
}

function refuseMalformed(error: NodeJS.ErrnoException, duplex: Duplex): void {
  const socket = duplex as Socket;
  const isParseError = error.code?.startsWith('HPE_') === true;
  // A parser that has failed fails again on all that is being discarded.
  if (isParseError && socket.writableEnded) return;
  const response = responseOn(socket);
  // Bytes written now would land in the middle of an answer that has begun.
  if (socket.writable && !response?.headersSent) socket.write(rawAnswer(refusalOfMalformed(error)));
  // A slow sender has had its time, and a request that is being served must end now.
  if (isParseError && !response) socket.destroySoon();
  else socket.destroy();
}

function rawAnswer(refusal: Refusal): string {
  const body = refusal.body();
  const headers = Object.entries({
    ...refusal.headers(),
    'X-Request-Id': randomUUID(),
    'Content-Type': 'application/json',
    'Content-Length': Buffer.byteLength(body),
    Connection: 'close',
  }).map(([name, value]) => `${name}: ${value}\r\n`);
  return `HTTP/1.1 ${refusal.code} ${STATUS_CODES[refusal.code]}\r\n${headers.join('')}\r\n${body}`;
}

function refusalOfMalformed({ code }: NodeJS.ErrnoException): Refusal {
  if (code === 'HPE_HEADER_OVERFLOW') return new Refusal(431, 'parse', "the request's head is over 16 KiB");
  if (code === 'ERR_HTTP_REQUEST_TIMEOUT')
    return new Refusal(408, 'parse', "the request's head came too slowly");
  return new Refusal(400, 'parse', `the request is not valid HTTP (${code})`);
}
