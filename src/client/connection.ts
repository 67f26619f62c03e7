import { type ApiServerAccess, withoutClientCertificate } from '../contract/api-access.js';

/** Where a gateway is, and the caller's credential for it. */
export type Access = Omit<ApiServerAccess, 'key'>;

export interface ClientOptions {
  /** The gateway's URL. Without it, the kubeconfig is used, as by kubectl. */
  readonly server?: string | undefined;
  readonly token?: string | undefined;
  readonly workspace?: string | undefined;
  /** The CA of `server`, in PEM. */
  readonly ca?: string | Buffer | undefined;
  readonly kubeconfig?: string | undefined;
  readonly context?: string | undefined;
}

/** Asked for each request, so that a long port-forward follows a credential as it rotates. */
export function accessFor(options: ClientOptions): () => Promise<Access> {
  const token = options.token?.trim();
  if (token && !/^[!-~]+$/.test(token)) throw new Error('the token must be one word of printable ASCII');
  const headers = { Authorization: `Bearer ${token}` };

  if (options.server) {
    const url = URL.parse(options.server);
    if (url?.protocol !== 'http:' && url?.protocol !== 'https:') {
      throw new Error('the server must be a URL that starts with http:// or https://');
    }
    if (!token) throw new Error('a server needs a token: pass --token or set SLUICE_TOKEN');
    return async () => ({ url, headers, tls: { ca: options.ca } });
  }

  // The Kubernetes client takes most of a second to import.
  let kubeconfig: { access(): Promise<Access> } | undefined;
  return async () => {
    const { Kubeconfig } = await import('../sources/kubernetes/kubeconfig.js');
    kubeconfig ??= Kubeconfig.asKubectlFindsIt(options.kubeconfig, options.context);
    const access = await kubeconfig.access();
    return token ? { url: access.url, headers, tls: withoutClientCertificate(access.tls) } : access;
  };
}
