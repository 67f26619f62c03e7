import { type ApiServerAccess, trusting } from '../contract/api-access.js';
import type { Kubeconfig } from '../kube/kubeconfig.js';

/** Where a gateway is, the caller's credential for it, and the context's namespace. */
export type Access = Omit<ApiServerAccess, 'key'> & { readonly namespace?: string | undefined };

export interface ClientOptions {
  /** The gateway's URL. Without it, `SLUICE_SERVER` is used, or else the kubeconfig, as by kubectl. */
  readonly server?: string | undefined;
  readonly token?: string | undefined;
  readonly workspace?: string | undefined;
  /** The CA of `server`, in PEM. */
  readonly ca?: string | Buffer | undefined;
  readonly kubeconfig?: string | undefined;
  readonly context?: string | undefined;
  /** Told of what in the kubeconfig is ignored or doubtful. Default: `process.emitWarning`. */
  readonly onWarning?: ((message: string) => void) | undefined;
  /** Told when a call has waited about a second for a suspended workload to wake. */
  readonly onWaking?: ((instance: { readonly name: string }) => void) | undefined;
}

export interface Connection {
  /** Asked for each request, so that a long port-forward follows a credential as it rotates. */
  access(): Promise<Access>;
  /** After a 401: another credential, if one can be had. */
  renew(rejected: Access): Promise<Access | undefined>;
}

/** The token and the workspace in the variables belong to the server there, so they apply only with it. */
export function withVariables(options: ClientOptions): ClientOptions {
  const { SLUICE_SERVER: server, SLUICE_TOKEN: token, SLUICE_WORKSPACE: workspace } = process.env;
  if (!server || options.server || options.kubeconfig || options.context) return options;
  return { ...options, server, token: options.token ?? token, workspace: options.workspace ?? workspace };
}

export function connectionFor(options: ClientOptions): Connection {
  const token = options.token?.trim();
  if (token && !/^[!-~]+$/.test(token)) throw new Error('the token must be one word of printable ASCII');
  return options.server ? toServer(options.server, token, options.ca) : byKubeconfig({ ...options, token });
}

function toServer(server: string, token: string | undefined, ca: ClientOptions['ca']): Connection {
  const url = URL.parse(server);
  if (url?.protocol !== 'http:' && url?.protocol !== 'https:') {
    throw new Error('the server must be a URL that starts with http:// or https://');
  }
  if (!token) throw new Error('a server needs a token: pass --token or set SLUICE_TOKEN');
  const access = { url, headers: { Authorization: `Bearer ${token}` }, tls: trusting(ca) };
  return { access: async () => access, renew: async () => undefined };
}

function byKubeconfig({ onWarning = process.emitWarning, ...choices }: ClientOptions): Connection {
  let kubeconfig: Kubeconfig | undefined;
  const access = async (): Promise<Access> => {
    // A caller with a server never pays for loading the YAML parser.
    const { Kubeconfig } = await import('../kube/kubeconfig.js');
    kubeconfig ??= Kubeconfig.forClient(choices, onWarning);
    return kubeconfig.access();
  };
  return {
    access,
    async renew(rejected) {
      kubeconfig?.rejected(rejected);
      const next = await access();
      const isSame =
        next.headers.Authorization === rejected.headers.Authorization && next.tls.cert === rejected.tls.cert;
      return isSame ? undefined : next;
    },
  };
}
