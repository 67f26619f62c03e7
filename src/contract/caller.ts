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

export interface Identity {
  readonly user: string;
  readonly uid: string | undefined;
  readonly groups: readonly string[];
  readonly extra: Readonly<Record<string, readonly string[]>>;
}

/** A user whom the API server's front proxy, a Sluice token or a preview's session vouches for. There is no token to pass on. */
export interface UserCaller {
  readonly type: 'user';
  readonly key: string;
  readonly identity: Identity;
}

export type Caller = TokenCaller | UserCaller;

export function userCaller(identity: Identity): UserCaller {
  // The prefix keeps it apart from the key of a token that spells out the same identity.
  return { type: 'user', key: `user-${sha256(JSON.stringify(identity))}`, identity };
}

/** Whom an exec session belongs to. */
export function execKeyOf(caller: Caller): string {
  return caller.type === 'token' ? caller.key : sha256(caller.identity.user);
}

/** What an agent keeps of a command's user and groups, so that a block can find it. */
export function principalsOf(users: Iterable<string>, groups: Iterable<string>): string[] {
  const names = [...[...users].map((name) => `user ${name}`), ...[...groups].map((name) => `group ${name}`)];
  return names.map((name) => sha256(name).slice(0, 16));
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
