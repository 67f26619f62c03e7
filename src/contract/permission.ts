import { Refusal } from './refusal.js';
import type { Subject } from './subject.js';

/** A right on the subject, as RBAC spells it. */
export interface Permission {
  readonly verb: 'get' | 'create';
  readonly subresource?: string;
}

export const GET: Permission = { verb: 'get' };

export function create(subresource: string): Permission {
  return { verb: 'create', subresource };
}

export function isRead(method: string, upgrade: string | undefined): boolean {
  return upgrade === undefined && (method === 'GET' || method === 'HEAD' || method === 'OPTIONS');
}

export function resourceOf({ kind }: Subject, { subresource }: Permission): string {
  return subresource ? `${kind.resource}/${subresource}` : kind.resource;
}

export function forbidden(user: string, subject: Subject, permission: Permission): Refusal {
  const what = `${permission.verb} ${resourceOf(subject, permission)} "${subject.name}"`;
  const where = subject.namespace ? ` in namespace "${subject.namespace}"` : '';
  return new Refusal(
    403,
    'authorize',
    `user "${user}" cannot ${what} in API group "${subject.kind.group}"${where}`,
  );
}
