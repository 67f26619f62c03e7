import { hash } from 'node:crypto';
import { Refusal } from './refusal.js';

export const BEARER_SUBPROTOCOL = 'base64url.bearer.authorization.k8s.io.';
const BEARER_HEADER = /^bearer +([!-~]+)$/i;
const TOKEN = /^[!-~]+$/;

export interface TokenCaller {
  readonly type: 'token';
  /** Stands for the whole identity wherever it is compared or kept. */
  readonly key: string;
  readonly token: string;
}

/** A user as the API server's front proxy vouches for them. Their token is not passed on. */
export interface UserCaller {
  readonly type: 'user';
  readonly key: string;
  readonly identity: {
    readonly user: string;
    readonly uid: string | undefined;
    readonly groups: readonly string[];
    readonly extra: Readonly<Record<string, readonly string[]>>;
  };
}

export type Caller = TokenCaller | UserCaller;

/** Whom an exec session belongs to. */
export function execKeyOf(caller: Caller): string {
  return caller.type === 'token' ? caller.key : sha256(caller.identity.user);
}

export function sha256(text: string): string {
  return hash('sha256', text);
}

/** `subprotocols` is the Sec-WebSocket-Protocol header, given only for a WebSocket. */
export function bearerCaller(
  authorization: string | undefined,
  subprotocols: string | undefined,
): TokenCaller {
  const token = BEARER_HEADER.exec(authorization ?? '')?.[1] ?? tokenInSubprotocols(subprotocols ?? '');
  if (token === undefined) {
    throw new Refusal(401, 'authenticate', 'a bearer token is required, in the Authorization header');
  }
  return { type: 'token', key: sha256(token), token };
}

function tokenInSubprotocols(header: string): string | undefined {
  const offer = header.split(',').find((protocol) => protocol.trim().startsWith(BEARER_SUBPROTOCOL));
  const token = Buffer.from(offer?.trim().slice(BEARER_SUBPROTOCOL.length) ?? '', 'base64url').toString();
  // Anything else could reach the API server as no token at all, and so as an anonymous call.
  return TOKEN.test(token) ? token : undefined;
}
