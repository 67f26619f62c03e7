import { bearerCaller, type Caller, type TokenCaller, type UserCaller } from '../../contract/caller.js';
import { Refusal } from '../../contract/refusal.js';
import type { Exchange } from '../../http/server.js';
import { isSluiceToken } from '../../protocol/tokens.js';
import type { Aggregation } from './aggregation.js';

export type Authenticator = (call: { readonly exchange: Exchange }) => Caller;

/** By connection. Most send the same token again and again, and hashing it costs more than comparing it. */
const lastCallers = new WeakMap<object, { readonly header: string; readonly caller: TokenCaller }>();

/** For API clients: the user whom the API server or a Sluice token vouches for, or else a bearer token. */
export function createAuthenticator(
  aggregation: Aggregation | undefined,
  openToken: (bearer: TokenCaller) => UserCaller | undefined,
): Authenticator {
  return ({ exchange }) => {
    const caller = aggregation?.userOf(exchange) ?? tokenCaller(exchange);
    if (caller.type === 'user' || !isSluiceToken(caller.token)) return caller;
    const user = openToken(caller);
    // It may be good at another gateway, so no API server is asked about it.
    if (!user)
      throw new Refusal(401, 'authenticate', 'this gateway takes no Sluice tokens (tokens.keyFiles)');
    return user;
  };
}

function tokenCaller({ socket, head: { headers, upgrade } }: Exchange): TokenCaller {
  const header = headers.first('authorization');
  if (header === undefined || upgrade !== undefined)
    return bearerCaller(header, upgrade && headers.get('sec-websocket-protocol'));
  const last = lastCallers.get(socket);
  if (last && isSame(last.header, header)) return last.caller;
  const caller = bearerCaller(header, undefined);
  lastCallers.set(socket, { header, caller });
  return caller;
}

/** In constant time, since a proxy's connection carries many callers. */
function isSame(a: string, b: string): boolean {
  if (a.length !== b.length) return false;
  let difference = 0;
  for (let index = 0; index < a.length; index++) difference |= a.charCodeAt(index) ^ b.charCodeAt(index);
  return difference === 0;
}
