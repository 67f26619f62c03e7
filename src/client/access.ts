import type { ApiServerAccess } from '../contract/api-access.js';
import { isSluiceToken } from '../protocol/tokens.js';

/** `apiserver` is the server of the kubeconfig. `direct` is the gateway's own port. */
export type Route = 'direct' | 'apiserver';

/** Where a gateway is, the caller's credential for it, and the context's namespace. */
export interface Access extends Omit<ApiServerAccess, 'key'> {
  readonly route: Route;
  readonly namespace?: string | undefined;
  /** The proxy that the same kubeconfig and variables give for another address. */
  readonly proxyFor?: ((server: URL) => URL | undefined) | undefined;
  /** Set if there is another route. A connection that takes longer, or fails, is then `Unreachable`. */
  readonly connectTimeoutMs?: number | undefined;
}

export interface Connection {
  /** Asked for each request, so that a long port-forward follows a credential as it rotates. */
  access(): Promise<Access>;
  /** After a 401: another credential, if one can be had. */
  renew(rejected: Access): Promise<Access | undefined>;
  /** After `Unreachable`: the other route. */
  fallBack?(cause: Error): Promise<Access>;
}

export function sluiceTokenOf({ headers }: Pick<Access, 'headers'>): string | undefined {
  const [, token = ''] = /^Bearer +(.*)$/.exec(String(headers.Authorization)) ?? [];
  return isSluiceToken(token) ? token : undefined;
}
