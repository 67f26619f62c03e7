import { request as httpRequest, type IncomingMessage } from 'node:http';
import { request as httpsRequest } from 'node:https';
import { json } from 'node:stream/consumers';
import type { WebSocket } from 'ws';
import { API_PATH } from '../contract/address.js';
import { basePath } from '../contract/api-access.js';
import { PLAIN_PROTOCOL, TUNNEL_OPTIONS } from '../relay/tunnel-link.js';
import { type Access, accessFor, type ClientOptions } from './connection.js';
import { connectionError, errorOf, SluiceError } from './errors.js';

const HANDSHAKE_TIMEOUT_MS = 30_000;

/** An instance, or one of its components. */
export interface InstanceRef {
  readonly name: string;
  /** Default: `instances`. */
  readonly resource?: string | undefined;
  readonly namespace?: string | undefined;
  /** May be left out where only one component offers the verb. */
  readonly component?: string | undefined;
}

export interface CallOptions {
  readonly method?: string | undefined;
  readonly headers?: Readonly<Record<string, string>>;
  readonly body?: string | Uint8Array | undefined;
  readonly signal?: AbortSignal | undefined;
}

/** Requests to a gateway. `path` is `verb[/tail][?query]`, or empty for the index. */
export class Transport {
  private readonly access: () => Promise<Access>;

  constructor(private readonly options: ClientOptions) {
    this.access = accessFor(options);
  }

  /** Resolves at the head of the answer, and rejects if that is an error. */
  async request(
    ref: InstanceRef,
    path: string,
    { method, headers, body, signal }: CallOptions = {},
  ): Promise<IncomingMessage> {
    const { url, tls, headers: credential } = await this.access();
    const length = body === undefined ? {} : { 'Content-Length': Buffer.byteLength(body) };
    const options = {
      ...tls,
      method,
      signal,
      path: this.pathOf(url, ref, path),
      headers: { ...credential, ...length, ...headers },
    };
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      (url.protocol === 'https:' ? httpsRequest : httpRequest)(url, options, resolve)
        .on('error', (error) => reject(connectionError(url, error)))
        .on('close', () => reject(new SluiceError('the answer is a switch of protocols, not a body', 101)))
        .end(body);
    });
    if ((response.statusCode ?? 0) >= 400) throw await errorOf(response);
    return response;
  }

  async json<Answer>(ref: InstanceRef, path: string, options?: CallOptions): Promise<Answer> {
    const response = await this.request(ref, path, options);
    return (await json(response).catch(() => {
      throw new SluiceError('the answer was cut short, or is not JSON');
    })) as Answer;
  }

  /** `onOpen` runs before any message can arrive, which a resolved promise would not. */
  async webSocket(ref: InstanceRef, path: string, onOpen: (webSocket: WebSocket) => void): Promise<void> {
    const [{ url, tls, headers }, { WebSocket }] = await Promise.all([this.access(), import('ws')]);
    const { ca, cert, key, servername, rejectUnauthorized = true } = tls;
    const options = {
      ca,
      cert,
      key,
      servername,
      rejectUnauthorized,
      headers,
      handshakeTimeout: HANDSHAKE_TIMEOUT_MS,
    };
    const webSocket = new WebSocket(url.origin + this.pathOf(url, ref, path), PLAIN_PROTOCOL, {
      ...options,
      ...TUNNEL_OPTIONS,
    });
    return new Promise((resolve, reject) => {
      webSocket.on('open', () => resolve(onOpen(webSocket)));
      webSocket.on('error', (error) => reject(connectionError(url, error)));
      webSocket.on('unexpected-response', async (request, response) => {
        reject(await errorOf(response));
        request.destroy();
      });
    });
  }

  private pathOf(url: URL, ref: InstanceRef, path: string): string {
    const { resource = 'instances', name, namespace, component } = ref;
    const { workspace } = this.options;
    const object = `/${segment(resource)}/${segment(name)}`;
    // Only what cannot stand in a request line is escaped; the rest is the user's own spelling.
    const rest = path && `/${path.replace(/[^!-~]|#/gu, encodeURIComponent)}`;

    // The first form has no place for a namespace.
    if (workspace && !namespace) {
      const base = basePath(url, segment(workspace)).replace(/\/clusters\/[^/]+$/, '/dataplane$&');
      return `${base}${object}${component && rest ? `/components/${segment(component)}` : ''}${rest}`;
    }
    const scope = namespace ? `/namespaces/${segment(namespace)}` : '';
    const query = component && rest ? `${rest.includes('?') ? '&' : '?'}component=${segment(component)}` : '';
    return `${basePath(url, workspace ? segment(workspace) : undefined)}${API_PATH}${scope}${object}${rest}${query}`;
  }
}

const segment = encodeURIComponent;
