import { trusting } from '../contract/api-access.js';
import type { Kubeconfig } from '../kube/kubeconfig.js';
import { type Access, type Connection, type Route, sluiceTokenOf } from './access.js';

export interface ClientOptions {
  /** The gateway's URL. Without it, `SLUICE_SERVER` is used, or else the kubeconfig, as by kubectl. */
  readonly server?: string | undefined;
  readonly token?: string | undefined;
  readonly workspace?: string | undefined;
  /** The CA of `server`, in PEM. */
  readonly ca?: string | Buffer | undefined;
  /** The name that the certificate of `server` has, if that is not its host. */
  readonly tlsServerName?: string | undefined;
  readonly kubeconfig?: string | undefined;
  readonly context?: string | undefined;
  /** With a kubeconfig, the only route to take. Default: the direct one if it works, and else the API server. */
  readonly route?: Route | undefined;
  /** Told of what in the kubeconfig is doubtful, and of a direct route that fails. Default: `process.emitWarning`. */
  readonly onWarning?: ((message: string) => void) | undefined;
  /** Told when a call has waited about a second for a suspended workload to wake. */
  readonly onWaking?: ((instance: { readonly name: string }) => void) | undefined;
}

/** The token and the workspace in the variables belong to the server there, so they apply only with it. */
export function withVariables(options: ClientOptions): ClientOptions {
  const { SLUICE_SERVER: server, SLUICE_TOKEN: token, SLUICE_WORKSPACE: workspace } = process.env;
  if (!server || options.server || options.kubeconfig || options.context) return options;
  return { ...options, server, token: options.token ?? token, workspace: options.workspace ?? workspace };
}

/** To the server that the caller named, with the caller's own credential. */
export function connectionFor(options: ClientOptions): Connection {
  const token = options.token?.trim();
  if (token && !/^[!-~]+$/.test(token)) throw new Error('the token must be one word of printable ASCII');
  return guarded(options.server ? toServer({ ...options, token }) : byKubeconfig({ ...options, token }));
}

/** By the route that the options ask for. */
export function routed(original: Connection, options: ClientOptions): Connection {
  if (![undefined, 'direct', 'apiserver'].includes(options.route))
    throw new Error('the route must be "direct" or "apiserver"');
  if (options.server || options.route === 'apiserver') return original;
  let loading: Promise<Required<Connection>> | undefined;
  const load = (): Promise<Required<Connection>> => {
    loading ??= import('./direct-route.js').then(({ DirectRoute }) => new DirectRoute(original, options));
    return loading;
  };
  return {
    access: async () => (await load()).access(),
    renew: async (rejected) => (await load()).renew(rejected),
    fallBack: async (cause) => (await load()).fallBack(cause),
  };
}

/** A Sluice token that the caller brings goes only to a server that has shown itself to be a gateway. */
function guarded(connection: Connection): Connection {
  let gateway: string | undefined;
  const check = async (access: Access): Promise<Access> => {
    if (!sluiceTokenOf(access)) return access;
    if ('Impersonate-User' in access.headers)
      throw new Error('a Sluice token cannot impersonate; pass --server, or use a context with no "as"');
    if (gateway !== access.url.origin) await (await import('./gateway-check.js')).checkIsGateway(access);
    gateway = access.url.origin;
    return { ...access, route: 'direct' };
  };
  return {
    access: async () => check(await connection.access()),
    async renew(rejected) {
      const next = await connection.renew(rejected);
      return next && check(next);
    },
  };
}

function toServer({ server = '', token, ca, tlsServerName }: ClientOptions): Connection {
  const url = URL.parse(server);
  if (url?.protocol !== 'http:' && url?.protocol !== 'https:') {
    throw new Error('the server must be a URL that starts with http:// or https://');
  }
  if (!token) throw new Error('a server needs a token: pass --token or set SLUICE_TOKEN');
  // These describe the server in the variable, and no other.
  const variables = server === process.env.SLUICE_SERVER ? process.env : {};
  const trusted = ca || Buffer.from(variables.SLUICE_CA_DATA ?? '', 'base64').toString();
  if (!ca && variables.SLUICE_CA_DATA && !trusted.includes('-----BEGIN CERTIFICATE-----'))
    throw new Error('SLUICE_CA_DATA is not the base64 of a certificate in PEM');
  const access: Access = {
    url,
    route: 'direct',
    headers: { Authorization: `Bearer ${token}` },
    tls: { ...trusting(trusted), servername: tlsServerName || variables.SLUICE_TLS_SERVER_NAME || undefined },
    namespace: variables.SLUICE_NAMESPACE || undefined,
  };
  return { access: async () => access, renew: async () => undefined };
}

function byKubeconfig({ onWarning = process.emitWarning, ...choices }: ClientOptions): Connection {
  let loading: Promise<Kubeconfig> | undefined;
  return connectionTo(() => {
    // A caller with a server never pays for loading the YAML parser.
    loading ??= import('../kube/kubeconfig.js')
      .then(({ Kubeconfig }) => Kubeconfig.forClient(choices, onWarning))
      .catch((error: unknown) => {
        loading = undefined;
        throw error;
      });
    return loading;
  });
}

export function connectionTo(kubeconfig: () => Kubeconfig | Promise<Kubeconfig>): Connection {
  const access = async (): Promise<Access> => ({
    ...(await (await kubeconfig()).access()),
    route: 'apiserver',
  });
  return {
    access,
    async renew(rejected) {
      (await kubeconfig()).rejected(rejected);
      const next = await access();
      const isSame =
        next.headers.Authorization === rejected.headers.Authorization && next.tls.cert === rejected.tls.cert;
      return isSame ? undefined : next;
    },
  };
}
