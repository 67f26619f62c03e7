import { isOfPods, type Verb } from './contract.js';
import type { ObjectRef } from './object-ref.js';
import { Refusal } from './refusal.js';

/** A right on an object, as RBAC spells it. */
export interface Permission {
  readonly verb: 'get' | 'list' | 'watch' | 'create';
  readonly subresource?: string;
}

export const GET: Permission = { verb: 'get' };

export function create(subresource: string): Permission {
  return { verb: 'create', subresource };
}

/** A right that only the contract can tell the need of. Neither a Pod's verbs nor files come with `get`. */
export function furtherRight(name: string, verb: Verb, isRead: boolean): Permission | undefined {
  if (verb.type === 'tunnel') return { verb: 'create', subresource: 'portforward' };
  return isOfPods(verb) || verb.type === 'files'
    ? { verb: isRead ? 'get' : 'create', subresource: name }
    : undefined;
}

export function isRead(method: string, upgrade: string | undefined): boolean {
  return upgrade === undefined && (method === 'GET' || method === 'HEAD' || method === 'OPTIONS');
}

export function resourceOf({ kind }: ObjectRef, { subresource }: Permission): string {
  return subresource ? `${kind.resource}/${subresource}` : kind.resource;
}

export function forbidden(user: string, ref: ObjectRef, permission: Permission): Refusal {
  const what = `${permission.verb} ${resourceOf(ref, permission)}${ref.name && ` "${ref.name}"`}`;
  const where = ref.namespace ? ` in namespace "${ref.namespace}"` : '';
  return new Refusal(
    403,
    'authorize',
    `user "${user}" cannot ${what} in API group "${ref.kind.group}"${where}`,
  );
}
