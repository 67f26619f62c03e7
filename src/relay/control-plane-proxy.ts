import type { IncomingHttpHeaders, IncomingMessage } from 'node:http';
import type { Readable } from 'node:stream';
import proxy from '@fastify/http-proxy';
import { type FastifyInstance, fastify } from 'fastify';
import { type Dispatcher, Pool } from 'undici';
import { type ApiServerAccess, withoutClientCertificate } from '../contract/api-access.js';
import { messageOf, Outage, Refusal } from '../contract/refusal.js';
import type { Exchange } from './exchange.js';
import { isDroppedAtFrontDoor, responseHeaders } from './headers.js';
import { CONNECT_TIMEOUT_MS } from './route.js';

/** An API server gives up on a request after a minute, so one that is still silent after that is not working. */
const HEAD_TIMEOUT_MS = 65_000;

interface Passage {
  readonly exchange: Exchange;
  readonly path: string;
  readonly token: string;
  readonly signal: AbortSignal;
}

/** Passes requests to the control plane as their callers, and never as the gateway. */
export class ControlPlaneProxy {
  private readonly passages = new WeakMap<IncomingMessage, Passage>();
  private readonly app: FastifyInstance;
  /** The plugin takes no signal for a request, but it asks the pool within the call that it was given. */
  private starting: Passage | undefined;
  private pool: { key: string; connections: Pool } | undefined;

  private constructor() {
    // The router sees only "/", so that it neither decodes nor judges the path.
    this.app = fastify({ rewriteUrl: ({ url = '' }) => url.replace(/^[^?]*/, '/') });
  }

  static async to(access: ApiServerAccess): Promise<ControlPlaneProxy> {
    const self = new ControlPlaneProxy();
    await self.register(access.url.origin);
    return self;
  }

  pass(exchange: Exchange, path: string, token: string, access: ApiServerAccess): void {
    if (this.pool?.key !== access.key) {
      void this.pool?.connections.close();
      // The plugin's own pool would skip TLS verification, hold 128 connections, and end a quiet watch.
      const connect = { ...withoutClientCertificate(access.tls), timeout: CONNECT_TIMEOUT_MS };
      const connections = new Pool(access.url.origin, { connect });
      this.pool = { key: access.key, connections };
    }
    const abort = new AbortController();
    exchange.work = { release: () => abort.abort() };
    this.passages.set(exchange.request, { exchange, path, token, signal: abort.signal });
    exchange.bytesIn = Number(exchange.request.headers['content-length'] ?? 0);
    exchange.inviteBody();
    this.app.routing(exchange.request, exchange.response);
  }

  async close(): Promise<void> {
    await this.pool?.connections.destroy();
  }

  private async register(upstream: string): Promise<void> {
    const { app } = this;
    const passageOf = ({ raw }: { raw: unknown }): Passage =>
      this.passages.get(raw as IncomingMessage) as Passage;
    const request: Dispatcher['request'] = ((options: Dispatcher.RequestOptions, done: () => void) =>
      this.pool?.connections.request(
        { ...options, signal: this.starting?.signal, headersTimeout: HEAD_TIMEOUT_MS, bodyTimeout: 0 },
        done,
      )) as Dispatcher['request'];

    // Left in place, the parser for text/plain would buffer such a body.
    app.removeAllContentTypeParsers();
    app.setNotFoundHandler((request, reply) => {
      reply.hijack();
      passageOf(request).exchange.fail(
        new Refusal(400, 'method', 'the Kubernetes API does not take this method'),
      );
    });
    app.setErrorHandler((error, request, reply) => {
      reply.hijack();
      passageOf(request).exchange.fail(
        new Refusal(400, 'parse', 'the request cannot be passed on', { detail: messageOf(error) }),
      );
    });
    await app.register(proxy, {
      upstream,
      undici: { request } as Dispatcher,
      destroyAgent: false,
      retryMethods: [],
      handler: (request, reply) => {
        this.starting = passageOf(request);
        const { exchange, path, token } = this.starting;
        return reply.from(path, {
          rewriteRequestHeaders: (_request, headers) => ({
            ...Object.fromEntries(Object.entries(headers).filter(([name]) => !isDroppedAtFrontDoor(name))),
            authorization: `Bearer ${token}`,
          }),
          onError(_reply, { error }) {
            reply.hijack();
            exchange.fail(new Outage('relay', messageOf(error.cause ?? error)));
          },
          onResponse(_request, _reply, answer) {
            reply.hijack();
            try {
              relayAnswer(exchange, answer as unknown as Answer);
            } catch (error) {
              exchange.fail(
                new Refusal(502, 'relay', 'the API server gave no valid answer', {
                  detail: messageOf(error),
                }),
              );
            }
          },
        });
      },
    });
    await app.ready();
  }
}

/** What the plugin gives `onResponse`, which its types do not say. */
interface Answer {
  readonly statusCode: number;
  readonly headers: IncomingHttpHeaders;
  readonly stream: Readable;
}

/** The plugin would hold back the head of a watch until its first event. */
function relayAnswer(exchange: Exchange, { statusCode, headers, stream }: Answer): void {
  stream.on('error', (error) => exchange.fail(new Outage('relay', messageOf(error))));
  if (!exchange.isOpen) {
    stream.destroy();
    return;
  }
  const raw = Object.entries(headers).flatMap(([name, value = []]) =>
    [value].flat().flatMap((each) => [name, each]),
  );
  exchange.writeHead(
    statusCode,
    responseHeaders(raw, (location) => location),
  );
  exchange.flushHead();
  stream.on('data', (chunk: Buffer) => {
    exchange.bytesOut += chunk.length;
  });
  stream.pipe(exchange.response);
}
