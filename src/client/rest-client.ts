import { request as httpRequest, type IncomingHttpHeaders, type IncomingMessage } from 'node:http';
import { request as httpsRequest, type RequestOptions } from 'node:https';
import { json } from 'node:stream/consumers';
import type { WebSocket } from 'ws';
import { API_PATH } from '../contract/address.js';
import { basePath } from '../contract/api-access.js';
import type { InstanceIndex } from '../protocol/index-document.js';
import { REPLICA_HEADER } from '../protocol/replicas.js';
import {
  type Access,
  type ClientOptions,
  type Connection,
  connectionFor,
  withVariables,
} from './connection.js';
import { connectionError, errorOf, hasStatus, isUnauthenticated, SluiceError } from './errors.js';
import { proxyOptions } from './proxy-tunnel.js';
import { TUNNEL_OPTIONS } from './tunnel-link.js';
import { type WaitOptions, WakeWaits } from './wake-waits.js';

const HANDSHAKE_TIMEOUT_MS = 30_000;
const INDEX_TIMEOUT_MS = 5000;
/** The 64 KiB that the gateway takes from a workload, and room for what is added on the way. */
const MAX_HEAD_BYTES = 128 * 1024;

/** For what the client does with no act of its user. Such a call is not activity, and wakes nothing. */
export const PASSIVE = { 'Sluice-Passive': 'true' };

/** An instance, or one of its components. */
export interface InstanceRef {
  readonly name: string;
  /** Default: `instances`. */
  readonly resource?: string | undefined;
  readonly namespace?: string | undefined;
  /** May be left out where only one component offers the verb. */
  readonly component?: string | undefined;
  /** For a log or a command of the object's Pods. A `component` that is none is taken for this. */
  readonly container?: string | undefined;
  /** One of the ids that the index lists as `replicas`, or the name of one of its `pods`. */
  readonly replica?: string | undefined;
}

export interface CallOptions {
  readonly method?: string | undefined;
  readonly headers?: Readonly<Record<string, string | string[]>>;
  readonly body?: string | Uint8Array | undefined;
  readonly signal?: AbortSignal | undefined;
}

export interface WebSocketOptions<Result> {
  readonly protocol: string;
  /** Cuts the connection, also after it has opened. */
  readonly signal?: AbortSignal | undefined;
  /** Runs before any message can arrive, which a resolved promise would not. */
  onOpen(webSocket: WebSocket, headers: IncomingHttpHeaders): Result;
}

/**
 * Requests to a gateway. `path` is `verb[/tail][?query]`, or empty for the index.
 * It uses node:http, whose `IncomingMessage` is in the package's API, and on which ws is built.
 * Loading undici as well would slow the start of every command.
 */
export class RestClient {
  private readonly options: ClientOptions;
  private readonly connection: Connection;
  private readonly waits: WakeWaits<InstanceRef>;
  private readonly clusterScoped = new Set(['instances', 'podviews']);

  constructor(options: ClientOptions) {
    this.options = withVariables(options);
    this.connection = connectionFor(this.options);
    const stateOf = async (ref: InstanceRef): Promise<InstanceIndex['state']> => {
      const passive = { headers: PASSIVE, timeoutMs: INDEX_TIMEOUT_MS };
      return (await this.json<InstanceIndex>({ ...ref, replica: undefined }, '', passive)).state;
    };
    this.waits = new WakeWaits(stateOf, options.onWaking);
  }

  /** Resolves at the head of the answer, and rejects if that is an error. */
  request(ref: InstanceRef, path: string, options?: CallOptions): Promise<IncomingMessage> {
    return this.exchange(ref, path, options ?? {}, (response) => response);
  }

  json<Answer>(ref: InstanceRef, path: string, options: CallOptions & WaitOptions = {}): Promise<Answer> {
    return this.exchange(ref, path, options, readJson<Answer>);
  }

  /** Calls one of the gateway's own collections, in the workspace and namespace of `ref`. */
  collection<Answer>(ref: InstanceRef, resource: string, options: CallOptions): Promise<Answer> {
    return this.withAccess(ref, async (access, ref) =>
      readJson(await this.send(access, ref, `${this.scopeOf(access.url, ref)}/${resource}`, options)),
    );
  }

  /** The list of the subresources that the gateway serves. */
  discovery(apiPath = API_PATH): Promise<unknown> {
    return this.withAccess({ name: '' }, async (access, ref) =>
      readJson(await this.send(access, ref, this.scopeOf(access.url, ref).replace(API_PATH, apiPath), {})),
    );
  }

  webSocket<Result>(ref: InstanceRef, path: string, options: WebSocketOptions<Result>): Promise<Result> {
    return this.withAccess(ref, (access, ref) =>
      this.waits.run(ref, { timeoutMs: HANDSHAKE_TIMEOUT_MS }, (deadline) =>
        this.open(access, ref, path, options, deadline),
      ),
    );
  }

  private exchange<Result>(
    ref: InstanceRef,
    path: string,
    options: CallOptions & WaitOptions,
    read: (response: IncomingMessage) => Result | Promise<Result>,
  ): Promise<Result> {
    const mayWake = path !== '' && ref.resource !== 'podviews' && !options.headers?.['Sluice-Passive'];
    return this.withAccess(ref, (access, ref) =>
      this.waits.run(mayWake ? ref : undefined, options, async (deadline) =>
        read(await this.send(access, ref, this.pathOf(access.url, ref, path), options, deadline)),
      ),
    );
  }

  /** The namespace of the kubeconfig's context, if there is one. */
  async defaultNamespace(): Promise<string | undefined> {
    return (await this.connection.access()).namespace;
  }

  /** A call whose credential or address was refused has not run, so it is safe to try once more. */
  private async withAccess<Result>(
    ref: InstanceRef,
    attempt: (access: Access, ref: InstanceRef) => Promise<Result>,
  ): Promise<Result> {
    const access = await this.connection.access();
    const { resource = 'instances' } = ref;
    const defaultNamespace = ref.namespace || this.clusterScoped.has(resource) ? undefined : access.namespace;
    const namespaced = defaultNamespace ? { ...ref, namespace: defaultNamespace } : ref;
    try {
      return await attempt(access, namespaced).catch(async (error: unknown) => {
        const renewed = isUnauthenticated(error) && (await this.connection.renew(access));
        if (!renewed) throw error;
        return attempt(renewed, namespaced);
      });
    } catch (error) {
      // Only the gateway knows whether a kind has namespaces.
      if (!defaultNamespace || !hasStatus(error, 404) || error.step !== 'parse') throw error;
      this.clusterScoped.add(resource);
      return this.withAccess(ref, attempt);
    }
  }

  private async send(
    access: Access,
    ref: InstanceRef,
    target: string,
    { method, headers, body, signal }: CallOptions,
    deadline?: AbortSignal,
  ): Promise<IncomingMessage> {
    const { url } = access;
    const length = body === undefined ? {} : { 'Content-Length': Buffer.byteLength(body) };
    const options = {
      ...(await requestOptions(access, ref, { ...length, ...headers })),
      method,
      signal,
      path: target,
    };
    deadline?.throwIfAborted();
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      const request = (url.protocol === 'https:' ? httpsRequest : httpRequest)(url, options, resolve);
      deadline?.addEventListener('abort', () => request.destroy());
      request
        .on('error', (error) => reject(connectionError(url, error)))
        .on('close', () => reject(new SluiceError('the answer is a switch of protocols, not a body', 101)))
        // With a string, Node would write the head as UTF-8 too.
        .end(typeof body === 'string' ? Buffer.from(body) : body);
    });
    if ((response.statusCode ?? 0) >= 400) throw await errorOf(response);
    return response;
  }

  private async open<Result>(
    access: Access,
    ref: InstanceRef,
    path: string,
    { protocol, signal, onOpen }: WebSocketOptions<Result>,
    deadline: AbortSignal,
  ): Promise<Result> {
    const { url } = access;
    const { WebSocket } = await import('ws');
    const options: object = { ...(await requestOptions(access, ref)), ...TUNNEL_OPTIONS };
    deadline.throwIfAborted();
    signal?.throwIfAborted();
    const webSocket = new WebSocket(url.origin + this.pathOf(url, ref, path), protocol, options);
    const abort = (): void => webSocket.terminate();
    deadline.addEventListener('abort', abort);
    signal?.addEventListener('abort', abort);
    webSocket.on('close', () => signal?.removeEventListener('abort', abort));
    return new Promise((resolve, reject) => {
      webSocket.on('upgrade', ({ headers }) =>
        webSocket.on('open', () => resolve(onOpen(webSocket, headers))),
      );
      webSocket.on('error', (error) => reject(signal?.aborted ? signal.reason : connectionError(url, error)));
      webSocket.on('unexpected-response', async (request, response) => {
        reject(await errorOf(response));
        signal?.removeEventListener('abort', abort);
        request.destroy();
      });
    });
  }

  private pathOf(url: URL, ref: InstanceRef, path: string): string {
    const { resource = 'instances', name, namespace, component, container } = ref;
    const { workspace } = this.options;
    const object = `/${segment(resource)}/${segment(name)}`;
    // Only what cannot stand in a request line is escaped; the rest is the user's own spelling.
    const escaped = path && `/${path.replace(/[^!-~]|#/gu, encodeURIComponent)}`;
    const rest = withParameter(escaped, 'container', container);

    // The /dataplane path has no place for a namespace, nor for the Pod view.
    if (workspace && !namespace && resource !== 'podviews') {
      const base = basePath(url, segment(workspace)).replace(/\/clusters\/[^/]+$/, '/dataplane$&');
      return `${base}${object}${component && rest ? `/components/${segment(component)}` : ''}${rest}`;
    }
    return `${this.scopeOf(url, ref)}${object}${withParameter(rest, 'component', component)}`;
  }

  private scopeOf(url: URL, { namespace }: InstanceRef): string {
    const { workspace } = this.options;
    const scope = namespace ? `/namespaces/${segment(namespace)}` : '';
    return `${basePath(url, workspace ? segment(workspace) : undefined)}${API_PATH}${scope}`;
  }
}

/** The index, whose path is empty, takes none. */
function withParameter(path: string, name: string, value: string | undefined): string {
  return path && value ? `${path}${path.includes('?') ? '&' : '?'}${name}=${segment(value)}` : path;
}

export function postOf(object: object, headers?: CallOptions['headers']): CallOptions {
  const body = JSON.stringify(object);
  return { method: 'POST', headers: { 'Content-Type': 'application/json', ...headers }, body };
}

async function readJson<Answer>(response: IncomingMessage): Promise<Answer> {
  return (await json(response).catch(() => {
    throw new SluiceError('the answer was cut short, or is not JSON');
  })) as Answer;
}

/** What a request and a WebSocket's handshake have in common. */
async function requestOptions(
  access: Access,
  { replica }: InstanceRef,
  more?: object,
): Promise<RequestOptions> {
  const headers = { ...access.headers, ...(replica !== undefined && { [REPLICA_HEADER]: replica }), ...more };
  return { ...access.tls, ...(await proxyOptions(access)), maxHeaderSize: MAX_HEAD_BYTES, headers };
}

/** The texts of an answer's `Warning` headers, as Kubernetes writes them. */
export function warningsIn({ warning = '' }: IncomingHttpHeaders): string[] {
  return [...warning.matchAll(/299 - "([^"]*)"/g)].map(([, text = '']) => text);
}

const segment = encodeURIComponent;
