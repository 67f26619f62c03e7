import type { Caller } from './caller.js';
import { type Manifest, textAt } from './dot-path.js';
import { isLabel, isObjectName } from './names.js';
import { Refusal } from './refusal.js';

export interface AccountName {
  readonly namespace: string;
  readonly name: string;
}

/** The ServiceAccount that a caller without a token is said to be. A token is tried again, which shows as much. */
export function accountOf(caller: Caller): AccountName | undefined {
  if (caller.type === 'token') return undefined;
  const [, namespace = '', name = ''] = /^system:serviceaccount:(.+):(.+)$/.exec(caller.identity.user) ?? [];
  return isLabel(namespace) && isObjectName(name) ? { namespace, name } : undefined;
}

/** Refuses an account that is gone, or that is not the one which the caller was at the time `since`. */
export function checkAccount(caller: Caller, account: Manifest | undefined, since: number): void {
  // Not every API server passes the uid on.
  const uid = (caller.type === 'user' && caller.identity.uid) || textAt(account, 'metadata.uid');
  const isNewer = Date.parse(textAt(account, 'metadata.creationTimestamp') ?? '') > since;
  if (!account || isNewer || uid !== textAt(account, 'metadata.uid'))
    throw new Refusal(401, 'authenticate', "the caller's ServiceAccount has been deleted");
}
