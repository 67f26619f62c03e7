import type { Rule } from '../../config/schema.js';
import { type Permission, resourceOf } from '../../contract/permission.js';
import type { Subject } from '../../contract/subject.js';

/** Matches as Kubernetes RBAC does: `instances` does not cover `instances/exec`, and `instances/*` is no wildcard. */
export function rulesAllow(rules: readonly Rule[], subject: Subject, permission: Permission): boolean {
  const resource = resourceOf(subject, permission);
  return rules.some(
    (rule) =>
      covers(rule.verbs, permission.verb) &&
      covers(rule.apiGroups ?? ['*'], subject.kind.group) &&
      (covers(rule.resources, resource) ||
        (permission.subresource !== undefined && rule.resources.includes(`*/${permission.subresource}`))) &&
      (!rule.resourceNames?.length || rule.resourceNames.includes(subject.name)) &&
      (!rule.namespaces || (subject.namespace !== undefined && rule.namespaces.includes(subject.namespace))),
  );
}

function covers(listed: readonly string[], value: string): boolean {
  return listed.includes(value) || listed.includes('*');
}
