import { type Caller, type Identity, principalsOf, sha256 } from '../../contract/caller.js';
import { scopeOf } from '../../contract/token-scope.js';
import type { Call } from '../../core/call/call.js';
import { MAX_GROUPS, type Owner, type Terms } from '../../protocol/commands.js';
import type { ExecParts } from './parts.js';

/** If the API server does not say whose a token is, its commands are that token's alone. */
export async function ownerOf(call: Call, caller: Caller, { identities }: ExecParts): Promise<Owner> {
  await identities.nameOf(caller, call.workspace);
  return {
    user: sha256(identities.limitKeyOf(caller) ?? caller.key),
    credential: sha256(caller.key),
    isScoped: scopeOf(caller)?.object !== undefined,
  };
}

/** Every replica makes the same id of the same key. */
export function termsOf(
  call: Call,
  key: string,
  maxSeconds: number,
  { user, groups }: Pick<Identity, 'user' | 'groups'>,
): Terms {
  const principals = principalsOf([user], groups.slice(0, MAX_GROUPS));
  return { id: sha256(key).slice(0, 12), maxSeconds, principals, isPassive: call.isPassive };
}

/** With no call of the API server, so a token's groups are not among them. */
export async function knownIdentity(
  call: Call,
  caller: Caller,
  { identities }: ExecParts,
): Promise<Pick<Identity, 'user' | 'groups'>> {
  if (caller.type === 'user') return caller.identity;
  return { user: await identities.nameOf(caller, call.workspace), groups: [] };
}
