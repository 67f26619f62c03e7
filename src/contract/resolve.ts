import type { Contract, ServiceVerb } from './contract.js';
import { field, isRecord, type Manifest, walk } from './dot-path.js';
import { checkMemberReady } from './members.js';
import { isLabel, isObjectName } from './names.js';
import { Refusal } from './refusal.js';
import { expand, type Subject } from './subject.js';

/** What a verb leads to, by name. All of it lies in the runtime namespace. */
export interface Target {
  readonly namespace: string;
  readonly service: string;
  readonly port: string | number;
  readonly secret: string | undefined;
  /** The labels that the Service and the Secret must carry. */
  readonly labels: Readonly<Record<string, string>>;
}

export function templateNameOf(instance: Manifest): string {
  const name = walk(instance, 'spec.template');
  if (!isObjectName(name)) throw new Refusal(404, 'contract', 'spec.template does not name a Template');
  return name;
}

export function resolveTarget(
  subject: Subject,
  object: Manifest,
  contract: Contract,
  verb: ServiceVerb,
): Target {
  checkMemberReady(subject, object);
  const namespace = runtimeNamespaceOf(subject);
  checkClaimedNamespace(object, contract, namespace);

  if (verb.port === undefined) throw unresolved(`${contract.owner} gives this verb no port`);
  const service = verb.servicePath
    ? nameInRef(object, verb.servicePath, namespace, isLabel)
    : verb.serviceName && expand(verb.serviceName, subject);
  if (service === undefined) throw unresolved(`${contract.owner} gives this verb no servicePath`);
  if (!isLabel(service)) throw unresolved(`serviceName gives "${service}", which cannot name a Service`);

  const secretPath = verb.type === 'tunnel' ? undefined : contract.tokenSecretPath;
  const secret = secretPath && nameInRef(object, secretPath, namespace, isObjectName);

  const labels = Object.entries(subject.kind.serviceLabels).map(([key, value]) => [
    key,
    expand(value, subject),
  ]);
  return { namespace, service, port: verb.port, secret, labels: Object.fromEntries(labels) };
}

/** It follows from the config and the address alone: nothing in the object has a say. */
export function runtimeNamespaceOf(subject: Subject): string {
  const namespace = expand(subject.kind.runtimeNamespace, subject);
  if (isLabel(namespace)) return namespace;
  throw new Refusal(409, 'confine', `runtimeNamespace gives "${namespace}", which cannot name a namespace`);
}

function checkClaimedNamespace(object: Manifest, contract: Contract, namespace: string): void {
  const path = contract.runtimeNamespacePath;
  if (path === undefined) {
    if (contract.template !== undefined) throw unresolved(`${contract.owner} has no runtimeNamespacePath`);
    return;
  }
  const claimed = walk(object, path);
  if (claimed === undefined || claimed === '') throw unresolved(`${path} is not set`);
  if (!isLabel(claimed)) throw unresolved(`${path} is not a valid namespace name`);
  if (claimed !== namespace) {
    throw new Refusal(409, 'confine', `${path} must be the runtime namespace, "${namespace}"`);
  }
}

/** The name in the `{name, namespace}` at `path`, which must not point outside `namespace`. */
export function nameInRef(
  object: Manifest,
  path: string,
  namespace: string,
  isValid: (name: unknown) => name is string,
): string {
  const ref = walk(object, path);
  if (ref === undefined) throw unresolved(`${path} is not set`);
  if (!isRecord(ref)) throw unresolved(`${path} must be an object with a name`);
  const name = field(ref, 'name');
  if (!isValid(name)) throw unresolved(`${path}.name is not a valid Kubernetes name`);
  const claimed = field(ref, 'namespace') ?? '';
  if (claimed !== '' && claimed !== namespace) {
    throw new Refusal(
      409,
      'confine',
      `${path}.namespace must be the runtime namespace, "${namespace}", or absent`,
    );
  }
  return name;
}

function unresolved(message: string): Refusal {
  return new Refusal(409, 'resolve', message);
}
