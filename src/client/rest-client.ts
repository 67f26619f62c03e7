import type { IncomingHttpHeaders, IncomingMessage } from 'node:http';
import { API_PATH } from '../contract/address.js';
import { basePath } from '../contract/api-access.js';
import type { InstanceIndex } from '../protocol/index-document.js';
import { REPLICA_HEADER } from '../protocol/replicas.js';
import type { Access, Connection } from './access.js';
import { type ClientOptions, connectionFor, routed, withVariables } from './connection.js';
import { hasStatus, isInterrupted, isUnauthenticated, Unreachable } from './errors.js';
import { type CallOptions, openWebSocket, readJson, send, type WebSocketOptions } from './send.js';
import { type WaitOptions, WakeWaits } from './wake-waits.js';

export { type CallOptions, postOf } from './send.js';

const HANDSHAKE_TIMEOUT_MS = 30_000;
const INDEX_TIMEOUT_MS = 5000;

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

type Attempt<Result> = (access: Access, ref: InstanceRef) => Promise<Result>;

/** Requests to a gateway. `path` is `verb[/tail][?query]`, or empty for the index. */
export class RestClient {
  readonly workspace: string | undefined;
  /** The server that the caller named, with the caller's own credential. */
  private readonly original: Connection;
  /** The route in use. */
  private readonly connection: Connection;
  private readonly waits: WakeWaits<InstanceRef>;
  private readonly clusterScoped = new Set(['instances', 'podviews']);

  /** With `asksAfresh`, the route is not chosen by what earlier commands have learnt. */
  constructor(options: ClientOptions, { asksAfresh = false } = {}) {
    const all = withVariables(options);
    this.workspace = all.workspace || undefined;
    this.original = connectionFor(all);
    this.connection = routed(this.original, all, asksAfresh);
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

  /** Calls one of the gateway's own collections as the caller, in the workspace and namespace of `ref`. */
  collection<Answer>(ref: InstanceRef, resource: string, options: CallOptions): Promise<Answer> {
    return this.asCaller(ref, async (access, ref) =>
      readJson(await send(access, `${this.scopeOf(access.url, ref)}/${resource}`, options)),
    );
  }

  /** The subresources that the gateway serves, or the resources of another group, which only the API server knows. */
  discovery(apiPath = API_PATH): Promise<unknown> {
    const connection = apiPath === API_PATH ? this.connection : this.original;
    return this.withAccess(connection, { name: '' }, async (access, ref) =>
      readJson(await send(access, this.scopeOf(access.url, ref).replace(API_PATH, apiPath), {})),
    );
  }

  webSocket<Result>(ref: InstanceRef, path: string, options: WebSocketOptions<Result>): Promise<Result> {
    return this.withAccess(
      this.connection,
      ref,
      (access, ref) =>
        this.waits.run(ref, { timeoutMs: options.timeoutMs ?? HANDSHAKE_TIMEOUT_MS }, (deadline) =>
          openWebSocket(toReplica(access, ref), this.pathOf(access.url, ref, path), options, deadline),
        ),
      options.signal,
    );
  }

  /** The address, TLS options, proxy and headers of the route in use. Its token is renewed, so ask for each request. */
  access(): Promise<Access> {
    return this.connection.access();
  }

  /**
   * Where a request would go, for a caller that sends it by itself. Only a call through this client learns that
   * a kind has no namespaces, that a token is refused or that the direct route is closed. Reading the index does.
   */
  target(ref: InstanceRef, path: string): Promise<{ access: Access; path: string }> {
    return this.withAccess(this.connection, ref, async (access, ref) => ({
      access: toReplica(access, ref),
      path: this.pathOf(access.url, ref, path),
    }));
  }

  /** For what a Sluice token may not do. `attempt` gets the original context, and `ref` with its namespace. */
  asCaller<Result>(ref: InstanceRef, attempt: Attempt<Result>): Promise<Result> {
    return this.withAccess(this.original, ref, attempt);
  }

  /** The server that the caller named, and the caller's own credential. */
  originalAccess(): Promise<Access> {
    return this.original.access();
  }

  /** The namespace of the kubeconfig's context, if there is one. */
  async defaultNamespace(): Promise<string | undefined> {
    return (await this.original.access()).namespace;
  }

  private exchange<Result>(
    ref: InstanceRef,
    path: string,
    options: CallOptions & WaitOptions,
    read: (response: IncomingMessage) => Result | Promise<Result>,
  ): Promise<Result> {
    const mayWake = path !== '' && ref.resource !== 'podviews' && !options.headers?.['Sluice-Passive'];
    return this.withAccess(
      this.connection,
      ref,
      (access, ref) =>
        this.waits.run(mayWake ? ref : undefined, options, async (deadline) =>
          read(await send(toReplica(access, ref), this.pathOf(access.url, ref, path), options, deadline)),
        ),
      options.signal,
    );
  }

  /** A call whose address was refused has not run, so it is safe to try once more. */
  private async withAccess<Result>(
    connection: Connection,
    ref: InstanceRef,
    attempt: Attempt<Result>,
    signal?: AbortSignal,
  ): Promise<Result> {
    const access = await unlessAborted(connection.access(), signal);
    const { resource = 'instances' } = ref;
    const defaultNamespace = ref.namespace || this.clusterScoped.has(resource) ? undefined : access.namespace;
    const namespaced = defaultNamespace ? { ...ref, namespace: defaultNamespace } : ref;
    try {
      return await untilSent(connection, access, (each) => attempt(each, namespaced));
    } catch (error) {
      // Only the gateway knows whether a kind has namespaces.
      if (!defaultNamespace || !hasStatus(error, 404) || error.step !== 'parse') throw error;
      this.clusterScoped.add(resource);
      return this.withAccess(connection, ref, attempt, signal).catch((second: unknown) => {
        // Then it was not the namespace that the gateway refused.
        if (hasStatus(second, 404) && second.step === 'parse') this.clusterScoped.delete(resource);
        throw second;
      });
    }
  }

  private pathOf(url: URL, ref: InstanceRef, path: string): string {
    const { resource = 'instances', name, namespace, component, container } = ref;
    const { workspace } = this;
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
    const { workspace } = this;
    const scope = namespace ? `/namespaces/${segment(namespace)}` : '';
    return `${basePath(url, workspace ? segment(workspace) : undefined)}${API_PATH}${scope}`;
  }
}

/** A call that was never sent, or whose credential was refused, has not run. Each of those gets one more try. */
async function untilSent<Result>(
  connection: Connection,
  first: Access,
  attempt: (access: Access) => Promise<Result>,
): Promise<Result> {
  let [access, mayRenew, mayFallBack] = [first, true, true];
  for (;;) {
    try {
      return await attempt(access);
    } catch (error) {
      let next: Access | undefined;
      if (mayFallBack && error instanceof Unreachable) {
        mayFallBack = false;
        next = await connection.fallBack?.(error);
      } else if (mayRenew && isUnauthenticated(error) && !isInterrupted(error.answer)) {
        mayRenew = false;
        next = await connection.renew(access);
      }
      if (!next) throw error;
      access = next;
    }
  }
}

/** Calls share their wait for a token, so a signal ends one call's wait and not the request. */
function unlessAborted<Result>(shared: Promise<Result>, signal: AbortSignal | undefined): Promise<Result> {
  if (!signal) return shared;
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    signal.addEventListener('abort', abort);
    shared.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort));
  });
}

function toReplica(access: Access, { replica }: InstanceRef): Access {
  return replica === undefined
    ? access
    : { ...access, headers: { ...access.headers, [REPLICA_HEADER]: replica } };
}

/** The index, whose path is empty, takes none. */
function withParameter(path: string, name: string, value: string | undefined): string {
  return path && value ? `${path}${path.includes('?') ? '&' : '?'}${name}=${segment(value)}` : path;
}

/** The texts of an answer's `Warning` headers, as Kubernetes writes them. */
export function warningsIn({ warning = '' }: IncomingHttpHeaders): string[] {
  return [...warning.matchAll(/299 - "([^"]*)"/g)].map(([, text = '']) => text);
}

const segment = encodeURIComponent;
