import type { IncomingMessage } from 'node:http';
import { sha256 } from '../../contract/caller.js';
import { Refusal } from '../../contract/refusal.js';
import { checkInitiator, type Isolation } from '../../protocol/browser-guards.js';

export const ISOLATION: Isolation = { frameAncestors: [], serviceWorkers: false };
const WORDS = { app: 'proxied app', workers: 'sluice proxy' };
const BARE_HOSTS = ['127.0.0.1', 'localhost', '[::1]'];

/** The origin at which a request came in. */
export interface Visit {
  readonly origin: string;
  /** Whether it is the app's own. Browsers give the cookies of a bare address to all of its ports. */
  readonly isOwn: boolean;
}

/** A name that is the same in every run, and that no other app gets. `identity` is the verb's whole address. */
export function hostnameFor(name: string, identity: unknown): string {
  // No "--" is left, so no name can pass for Punycode.
  const readable = name.slice(0, 30).match(/[a-z0-9]+/g) ?? [];
  return `${[...readable, sha256(JSON.stringify(identity)).slice(0, 32)].join('-')}.localhost`;
}

export function originAt(hostname: string, port: number | undefined): string {
  return new URL(`http://${hostname}:${port}`).origin;
}

/** Refuses what another page in the user's browser has asked for. */
export function admit(request: IncomingMessage, hostname: string, isUpgrade: boolean): Visit {
  const { headers, method = '', socket } = request;
  const origin = `http://${headers.host?.toLowerCase()}`;
  const isAt = (name: string): boolean => origin === originAt(name, socket.localPort);
  // Anyone can point a name of their own at loopback.
  if (!isAt(hostname) && !BARE_HOSTS.some(isAt))
    throw new Refusal(403, 'authorize', 'sluice proxy serves only the addresses that it printed');
  // A browser's handshake always has an Origin. Other programs need none.
  const upgrade = isUpgrade && headers.origin !== undefined ? headers.upgrade : undefined;
  const get = (name: string): string | undefined => headers[name]?.toString();
  checkInitiator({ method, headers: { get }, upgrade }, origin, ISOLATION, WORDS);
  return { origin, isOwn: isAt(hostname) };
}
