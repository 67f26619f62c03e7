import { API_GROUP, API_PATH, API_VERSION } from '../contract/address.js';
import { basePath, trusting } from '../contract/api-access.js';
import { field, textAt } from '../contract/dot-path.js';
import {
  isSafeForTokens,
  isSluiceToken,
  TOKEN_REQUESTS,
  type TokenSpec,
  type TokenStatus,
} from '../protocol/tokens.js';
import type { Access } from './access.js';
import { hasStatus, isFromApiServer, SluiceError } from './errors.js';
import { ask, postOf } from './send.js';

export const TIMEOUT_MS = 30_000;

export async function requestToken(
  access: Access,
  workspace: string | undefined,
  spec: TokenSpec,
  timeoutMs = TIMEOUT_MS,
  signal?: AbortSignal,
): Promise<TokenStatus> {
  const request = postOf({ apiVersion: `${API_GROUP}/${API_VERSION}`, kind: 'TokenRequest', spec });
  const path = `${apiPathOf(access, workspace)}/${TOKEN_REQUESTS}`;
  const answer = await ask(access, path, { ...request, signal }, timeoutMs).catch(explainNoTokens);
  const status = statusIn(field(answer, 'status'));
  if (!status) throw new SluiceError('the answer holds no Sluice token');
  return status;
}

/** Undefined unless it is the `status` of a TokenRequest. */
export function statusIn(value: unknown): TokenStatus | undefined {
  const text = (key: keyof TokenStatus): string => textAt(value, key) ?? '';
  const [token, id, expirationTimestamp] = [text('token'), text('id'), text('expirationTimestamp')];
  const isWhole = isSluiceToken(token) && /^[!-~]+$/.test(token) && id && Date.parse(expirationTimestamp);
  if (!isWhole) return undefined;
  const address = (['server', 'certificateAuthorityData', 'tlsServerName'] as const).filter(text);
  return { token, id, expirationTimestamp, ...Object.fromEntries(address.map((key) => [key, text(key)])) };
}

/** The token at the address that it came with. Of `original`, no credential and no trust is carried over. */
export function directAccess(status: TokenStatus, original: Access): Access {
  const { server, certificateAuthorityData = '', tlsServerName, token } = status;
  if (!server) throw new Error('the gateway has no publicUrl');
  const address = URL.parse(server);
  if (!address || !isSafeForTokens(address))
    throw new Error("the gateway's publicUrl is neither https nor on loopback");
  const workspace = workspaceIn(original.url);
  const url = new URL(address.origin + (workspace ? `/clusters/${workspace}` : ''));
  const ca = Buffer.from(certificateAuthorityData, 'base64').toString();
  return {
    url,
    route: 'direct',
    headers: { Authorization: `Bearer ${token}` },
    tls: { ...trusting(ca), servername: tlsServerName, rejectUnauthorized: true },
    // A proxy could read plain HTTP.
    proxy: url.protocol === 'https:' ? original.proxyFor?.(url) : undefined,
    namespace: original.namespace,
  };
}

/** The kcp workspace of a server's URL. A longer path, such as Rancher's /k8s/clusters/ID, names none. */
export function workspaceIn(url: URL): string | undefined {
  return /^\/clusters\/([^/]+)$/.exec(basePath(url))?.[1];
}

export function apiPathOf({ url }: Access, workspace: string | undefined): string {
  return basePath(url, workspace ? encodeURIComponent(workspace) : undefined) + API_PATH;
}

export function explainNoTokens(error: unknown): never {
  const isUnserved = hasStatus(error, 404) && (error.step === 'parse' || isFromApiServer(error));
  if (isUnserved) error.message += '; a gateway makes tokens only if it has tokens.keyFiles';
  throw error;
}
