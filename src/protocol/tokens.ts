// The API of Sluice tokens.

export const TOKEN_PREFIX = 'sluice_';
export const TOKEN_REQUESTS = 'tokenrequests';
const LOOPBACK = /^(?:(?:.+\.)?localhost|127\.[\d.]+|\[::1\])$/;

export interface TokenSpec {
  readonly resource?: string | undefined;
  readonly namespace?: string | undefined;
  /** Without it, the token is for all that its maker may use. */
  readonly name?: string | undefined;
  readonly verbs?: readonly string[] | undefined;
  readonly expirationSeconds?: number | undefined;
}

/** Where callers reach the gateway's own port, and how they trust it. */
export interface PublicAddress {
  readonly server: string;
  /** The base64 of a PEM, as in a kubeconfig. */
  readonly certificateAuthorityData?: string | undefined;
  readonly tlsServerName?: string | undefined;
}

export interface TokenStatus extends Partial<PublicAddress> {
  readonly token: string;
  readonly id: string;
  readonly expirationTimestamp: string;
}

export function isSluiceToken(token: string): boolean {
  return token.startsWith(TOKEN_PREFIX);
}

/** Whether no one on the way could read a token that is sent there. */
export function isSafeForTokens({ protocol, hostname }: URL): boolean {
  return protocol === 'https:' || (protocol === 'http:' && LOOPBACK.test(hostname));
}
