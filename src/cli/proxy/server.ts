import { type IncomingMessage, METHODS } from 'node:http';
import { type AddressInfo, createServer } from 'node:net';
import { PassThrough, type Readable } from 'node:stream';
import { fastifyHttpProxy } from '@fastify/http-proxy';
import { type FastifyInstance, type FastifyReply, type FastifyRequest, fastify } from 'fastify';
import type { Dispatcher } from 'undici';
import { Refusal } from '../../contract/refusal.js';
import { isolationHeaders } from '../../protocol/browser-headers.js';
import { listen } from '../../support/listen.js';
import { printError } from '../terminal.js';
import { grouped, headersForGateway } from './headers.js';
import { admit, ISOLATION, originAt } from './origins.js';
import { checkTarget } from './targets.js';
import { isHandshake, routeUpgrades, splice } from './upgrades.js';
import type { Answer, Call, Upstream } from './upstream.js';

/** As at the gateway. */
const MAX_HEAD_BYTES = 64 * 1024;
const HTTP_METHODS = METHODS.filter((method) => method !== 'CONNECT');
const OWN_HEADERS = grouped([...isolationHeaders(ISOLATION), 'Cache-Control', 'no-store']);
/** The library tells its dispatcher nothing of a request but the headers, so the call goes among those. */
const CALL = Symbol('call');

/** Serves `upstream` on loopback, and gives the port. `hostname` is the app's own, for browsers. */
export async function startProxy(upstream: Upstream, hostname: string, wantedPort: number): Promise<number> {
  const app = fastify({
    http: { maxHeaderSize: MAX_HEAD_BYTES },
    exposeHeadRoutes: false,
    // The router and the library would decode the target, respell it, and refuse some that are good.
    rewriteUrl: () => '/',
  });
  // So Fastify parses no body, of whatever type.
  for (const method of HTTP_METHODS) app.addHttpMethod(method, { hasBody: false, overrideExisting: true });
  app.setErrorHandler((error, _request, reply) => refuse(reply, error));
  routeUpgrades(app);
  await app.register(fastifyHttpProxy, {
    // Never dialled: the dispatcher picks the address for each call.
    upstream: 'http://gateway.invalid',
    undici: dispatcherOf(upstream),
    httpMethods: HTTP_METHODS,
    handler(request, reply) {
      const call = callOf(request, reply, hostname);
      if (!call.visit.isOwn && request.headers['sec-fetch-mode'] === 'navigate')
        return reply
          .headers(OWN_HEADERS)
          .redirect(originAt(hostname, request.socket.localPort) + call.target, 307);
      return isHandshake(request.raw) ? relayHandshake(upstream, call, reply) : relay(call, reply);
    },
  });
  await app.ready();
  return listenOnLoopback(app, wantedPort);
}

function callOf(
  { raw, method, originalUrl: target }: FastifyRequest,
  reply: FastifyReply,
  hostname: string,
): Call {
  const visit = admit(raw, hostname, isHandshake(raw));
  checkTarget(target);
  const hasBody = raw.headers['transfer-encoding'] !== undefined || Number(raw.headers['content-length']) > 0;
  if (hasBody && isHandshake(raw)) throw new Refusal(400, 'parse', 'a handshake cannot have a body');
  const left = new AbortController();
  reply.raw.on('close', () => reply.raw.writableFinished || left.abort());
  const headers = headersForGateway(raw.headers, visit);
  return { visit, method, target, headers, body: hasBody ? bodyOf(raw) : undefined, signal: left.signal };
}

/** undici destroys a body that was answered early. The caller's is read to its end, so that the answer gets there. */
function bodyOf(request: IncomingMessage): Readable {
  const body = request.pipe(new PassThrough());
  return body.on('error', () => {}).on('close', () => request.resume());
}

/** In place of the library's own, which would not verify TLS, nor follow a credential. */
function dispatcherOf(upstream: Upstream): Dispatcher {
  const request = (
    { headers }: { headers: { [CALL]: Call } },
    done: (error: unknown, answer?: Answer) => void,
  ): void =>
    void upstream
      .request(headers[CALL])
      .then((answer) => done(null, answer))
      .catch(done);
  return { request } as unknown as Dispatcher;
}

function relay(call: Call, reply: FastifyReply): FastifyReply {
  return reply.from('/', {
    rewriteRequestHeaders: () => ({ [CALL]: call }),
    // A 503 is the app's to give, and the caller's to retry.
    retryDelay: () => null,
    onResponse(_request, _reply, { stream }) {
      // The library would close the connection under a body that is still coming.
      if (reply.hasHeader('connection')) reply.removeHeader('connection');
      send(reply, stream);
    },
    onError(_reply, { error }) {
      call.body?.destroy();
      refuse(reply, error.cause ?? error);
    },
  });
}

async function relayHandshake(upstream: Upstream, call: Call, reply: FastifyReply): Promise<FastifyReply> {
  const answer = await upstream.handshake(call);
  if (answer.statusCode === 101) splice(reply.hijack().raw, reply.request.socket, answer);
  else send(reply.code(answer.statusCode).headers(answer.headers), answer.body);
  return reply;
}

function send(reply: FastifyReply, body: Readable): void {
  if (reply.sent) body.destroy();
  else reply.send(body);
  // A stream's first byte may be long in coming. On Node 20, flushHeaders would write the head as UTF-8.
  if (!reply.raw.writableEnded) reply.raw.write(Buffer.alloc(0));
}

/** The app's scripts can read the answer, so what went wrong on this machine is only printed. */
function refuse(reply: FastifyReply, error: unknown): void {
  if (reply.raw.destroyed || reply.request.socket.destroyed) return;
  if (!(error instanceof Refusal)) printError(error);
  const refusal =
    error instanceof Refusal
      ? error
      : new Refusal(502, 'relay', 'the call failed; sluice proxy has printed why');
  for (const name of Object.keys(reply.getHeaders())) reply.removeHeader(name);
  const headers = { ...OWN_HEADERS, ...refusal.headers() };
  reply.code(refusal.code).headers(headers).type('application/json').send(refusal.body());
}

async function listenOnLoopback({ server }: FastifyInstance, wanted: number): Promise<number> {
  await listen(server, { host: '127.0.0.1', port: wanted }, '--port');
  const { port } = server.address() as AddressInfo;
  const second = createServer({ allowHalfOpen: true, noDelay: true }, (socket) =>
    server.emit('connection', socket),
  );
  await listen(second, { host: '::1', port }, '--port').catch((error: Error) => {
    // A host without IPv6 is ordinary. But browsers try ::1 first, and another program there would get the app's cookies.
    if (error.message.includes('EADDRINUSE')) throw error;
  });
  return port;
}
