import { request as httpRequest, type IncomingHttpHeaders, type IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import type { Readable } from 'node:stream';
import { urlToHttpOptions } from 'node:url';
import { isDeepStrictEqual } from 'node:util';
import { type buildConnector, Pool } from 'undici';
import type { Access } from '../../client/access.js';
import { connectionError, isInterrupted } from '../../client/errors.js';
import { connector } from '../../support/connector.js';
import { type Headers, headersForCaller } from './headers.js';
import type { Visit } from './origins.js';
import type { Route, Routes } from './routes.js';
import { targetAt } from './targets.js';

const SAFE_METHODS = ['GET', 'HEAD'];
const CONNECT_TIMEOUT_MS = 30_000;
/** The 64 KiB that the gateway takes from a workload, and room for what is added on the way. */
const MAX_HEAD_BYTES = 128 * 1024;

/** A caller's request that has passed the checks. */
export interface Call {
  readonly visit: Visit;
  readonly method: string;
  readonly target: string;
  readonly headers: Headers;
  readonly body: Readable | undefined;
  /** Aborts when the caller has left. */
  readonly signal: AbortSignal;
}

export interface Answer {
  readonly statusCode: number;
  readonly headers: IncomingHttpHeaders;
  /** After a 101, the connection. */
  readonly body: Readable;
}

type Send = (access: Access, path: string, headers: Headers) => Promise<Answer>;

/** Sends calls to the verb with the user's credential, and gives answers that are safe for a browser. */
export class Upstream {
  private pooled: { readonly key: unknown; readonly pool: Pool } | undefined;

  constructor(private readonly routes: Routes) {}

  request(call: Call): Promise<Answer> {
    const { method, body, signal } = call;
    return this.send(call, (access, path, headers) =>
      this.poolFor(access).request({ method, path, headers, body, signal }),
    );
  }

  /** It uses node:http, because undici drops the answer to an upgrade that is refused. */
  handshake(call: Call): Promise<Answer> {
    const { method, signal } = call;
    return this.send(call, async (access, path, passed) => {
      const headers = { ...passed, host: access.url.host, connection: 'Upgrade', upgrade: 'websocket' };
      const socket = await connectTo(access);
      const connection = { createConnection: () => socket, maxHeaderSize: MAX_HEAD_BYTES };
      return new Promise((resolve, reject) => {
        const answer = ({ statusCode = 502, headers }: IncomingMessage, body: Readable): void =>
          resolve({ statusCode, headers, body });
        httpRequest({ ...connection, method, path, headers, signal })
          .on('response', (response) => answer(response, response))
          .on('upgrade', (response, _socket, early) => {
            socket.unshift(early);
            answer(response, socket);
          })
          .on('error', reject)
          .end();
      });
    });
  }

  private async send(call: Call, send: Send): Promise<Answer> {
    const route = await this.routes.current();
    // A body has been spent by then, so only the next call gains from another route.
    let answer: Answer;
    try {
      answer = await this.sendBy(route, call, send);
    } catch (error) {
      const next = !call.signal.aborted && (await this.routes.after(route));
      // The app may have seen the call. Only a new address is reason enough to send it again.
      const isElsewhere = next && next.access.url.origin !== route.access.url.origin;
      if (!isElsewhere || call.body || !SAFE_METHODS.includes(call.method)) throw error;
      return this.sendBy(next, call, send);
    }
    const next = isRefusal(answer) && (await this.routes.after(route).catch(() => undefined));
    if (!next || call.body || isInterrupted(answer)) return answer;
    answer.body.destroy();
    return this.sendBy(next, call, send);
  }

  private async sendBy(route: Route, call: Call, send: Send): Promise<Answer> {
    const { access, address } = route;
    const path = targetAt(address, call.target);
    call.signal.throwIfAborted();
    const answer = await send(access, path, { ...call.headers, ...access.headers }).catch((error: Error) => {
      throw connectionError(access.url, error);
    });
    const headers = headersForCaller(answer.headers, call.visit, access.url.origin + path, address);
    return { statusCode: answer.statusCode, headers, body: answer.body.on('error', () => {}) };
  }

  /** A connection keeps the client certificate that it was made with, so a new one needs a new pool. */
  private poolFor(access: Access): Pool {
    const { url, tls, proxy } = access;
    const key = [url.origin, tls, proxy?.href];
    if (this.pooled && isDeepStrictEqual(key, this.pooled.key)) return this.pooled.pool;
    void this.pooled?.pool.close();
    const pool = new Pool(url.origin, {
      connect: connectorFor(access),
      maxHeaderSize: MAX_HEAD_BYTES,
      // The gateway has the deadlines, and knows which verbs may be quiet.
      headersTimeout: 0,
      bodyTimeout: 0,
    });
    this.pooled = { key, pool };
    return pool;
  }
}

function connectorFor({
  tls,
  proxy,
  connectTimeoutMs = CONNECT_TIMEOUT_MS,
}: Access): buildConnector.connector {
  return connector(tls, proxy, connectTimeoutMs);
}

function connectTo(access: Access): Promise<Socket> {
  const { protocol, host, port } = access.url;
  const hostname = urlToHttpOptions(access.url).hostname ?? '';
  return new Promise((resolve, reject) =>
    connectorFor(access)({ protocol, host, hostname, port }, (error, socket) =>
      error ? reject(error) : resolve(socket),
    ),
  );
}

/** An app's own 401 or 403 is none. The gateway gives each answer an id, so one with no id is the API server's. */
function isRefusal({ statusCode, headers }: Answer): boolean {
  const isOfApp = headers['x-request-id'] !== undefined && headers['sluice-error'] === undefined;
  return (statusCode === 401 || statusCode === 403) && !isOfApp;
}
