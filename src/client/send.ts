import {
  type ClientRequest,
  request as httpRequest,
  type IncomingHttpHeaders,
  type IncomingMessage,
} from 'node:http';
import { request as httpsRequest, type RequestOptions } from 'node:https';
import { json } from 'node:stream/consumers';
import type { WebSocket } from 'ws';
import { TUNNEL_OPTIONS } from '../protocol/join-tunnel.js';
import { clock } from '../support/clock.js';
import type { Access } from './access.js';
import { connectionError, errorOf, SluiceError, Unreachable } from './errors.js';
import { proxyOptions } from './proxy-tunnel.js';

// One request or WebSocket, to one address. It uses node:http, whose `IncomingMessage` is in the package's API,
// and on which ws is built. Loading undici as well would slow the start of every command.

/** The 64 KiB that the gateway takes from a workload, and room for what is added on the way. */
const MAX_HEAD_BYTES = 128 * 1024;

export interface CallOptions {
  readonly method?: string | undefined;
  readonly headers?: Readonly<Record<string, string | string[]>>;
  readonly body?: string | Uint8Array | undefined;
  readonly signal?: AbortSignal | undefined;
}

interface StreamedBody {
  /** Writes the body and ends the request, in place of `body`. */
  readonly onRequest?: (request: ClientRequest) => void;
}

export interface WebSocketOptions<Result> {
  readonly protocol: string | string[];
  readonly headers?: CallOptions['headers'];
  /** For the handshake. */
  readonly timeoutMs?: number | undefined;
  /** Cuts the connection, also after it has opened. */
  readonly signal?: AbortSignal | undefined;
  /** Runs before any message can arrive, which a resolved promise would not. */
  onOpen(webSocket: WebSocket, headers: IncomingHttpHeaders): Result;
}

/** Resolves at the head of the answer, and rejects if that is an error. */
export async function send(
  access: Access,
  path: string,
  { method, headers, body, signal, onRequest }: CallOptions & StreamedBody,
  deadline?: AbortSignal,
): Promise<IncomingMessage> {
  const { url } = access;
  const length = body === undefined ? {} : { 'Content-Length': Buffer.byteLength(body) };
  const options = { ...(await requestOptions(access, { ...length, ...headers })), method, signal, path };
  deadline?.throwIfAborted();
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    const request = (url.protocol === 'https:' ? httpsRequest : httpRequest)(url, options, resolve);
    const failure = watchConnecting(request, access, signal, deadline);
    deadline?.addEventListener('abort', () => request.destroy());
    request
      .on('error', (error) => reject(failure(error)))
      .on('close', () => reject(new SluiceError('the answer is a switch of protocols, not a body', 101)));
    if (onRequest) onRequest(request);
    // With a string, Node would write the head as UTF-8 too.
    else request.end(typeof body === 'string' ? Buffer.from(body) : body);
  });
  if ((response.statusCode ?? 0) >= 400) throw await errorOf(response);
  return response;
}

/** A small call of the client's own, whose whole answer must come in time. */
export async function ask(
  access: Access,
  path: string,
  options: CallOptions,
  timeoutMs: number,
): Promise<unknown> {
  const deadline = new AbortController();
  const late = connectionError(access.url, noAnswerIn(timeoutMs));
  const timer = clock.setTimeout(() => deadline.abort(late), timeoutMs);
  try {
    return await readJson(await send(access, path, options, deadline.signal));
  } catch (error) {
    deadline.signal.throwIfAborted();
    throw error;
  } finally {
    clock.clear(timer);
  }
}

export async function openWebSocket<Result>(
  access: Access,
  path: string,
  { protocol, headers, signal, onOpen }: WebSocketOptions<Result>,
  deadline: AbortSignal,
): Promise<Result> {
  const { WebSocket } = await import('ws');
  let failure: ReturnType<typeof watchConnecting>;
  const finishRequest = (request: ClientRequest): void => {
    failure = watchConnecting(request, access, signal, deadline);
    request.end();
  };
  const options: object = { ...(await requestOptions(access, headers)), ...TUNNEL_OPTIONS, finishRequest };
  deadline.throwIfAborted();
  signal?.throwIfAborted();
  const webSocket = new WebSocket(access.url.origin + path, protocol, options);
  const abort = (): void => webSocket.terminate();
  deadline.addEventListener('abort', abort);
  signal?.addEventListener('abort', abort);
  webSocket.on('close', () => signal?.removeEventListener('abort', abort));
  return new Promise((resolve, reject) => {
    webSocket.on('upgrade', ({ headers }) => webSocket.on('open', () => resolve(onOpen(webSocket, headers))));
    webSocket.on('error', (error) => reject(signal?.aborted ? signal.reason : failure(error)));
    webSocket.on('unexpected-response', async (request, response) => {
      reject(await errorOf(response));
      signal?.removeEventListener('abort', abort);
      request.destroy();
    });
  });
}

export function postOf(object: object, headers?: CallOptions['headers']): CallOptions {
  const body = JSON.stringify(object);
  return { method: 'POST', headers: { 'Content-Type': 'application/json', ...headers }, body };
}

export async function readJson<Answer>(response: IncomingMessage): Promise<Answer> {
  return (await json(response).catch(() => {
    throw new SluiceError('the answer was cut short, or is not JSON');
  })) as Answer;
}

/** Bounds the time to connect. Gives what makes a failure's error, which is `Unreachable` only if nothing was sent. */
function watchConnecting(
  request: ClientRequest,
  { url, connectTimeoutMs }: Access,
  ...signals: (AbortSignal | undefined)[]
): (error: Error) => SluiceError {
  if (connectTimeoutMs === undefined) return (error) => connectionError(url, error);
  let isConnected = false;
  const timer = clock.setTimeout(() => request.destroy(noAnswerIn(connectTimeoutMs)), connectTimeoutMs);
  const onConnected = (): void => {
    isConnected = true;
    clock.clear(timer);
  };
  request
    .once('close', () => clock.clear(timer))
    .once('socket', (socket) => {
      // An agent may also hand over a socket that another request has just left.
      if (request.reusedSocket || socket.bytesRead > 0) onConnected();
      else socket.once(url.protocol === 'https:' ? 'secureConnect' : 'connect', onConnected);
    });
  return (error) => {
    const failure = connectionError(url, error);
    return isConnected || signals.some((each) => each?.aborted) ? failure : new Unreachable(failure.message);
  };
}

function noAnswerIn(ms: number): Error {
  return new Error(`no answer in ${ms / 1000} s`);
}

/** What a request and a WebSocket's handshake have in common. */
async function requestOptions(access: Access, more?: object): Promise<RequestOptions> {
  const headers = { ...access.headers, ...more };
  return { ...access.tls, ...(await proxyOptions(access)), maxHeaderSize: MAX_HEAD_BYTES, headers };
}
