import type { Contract, ServiceVerb, Verbs } from '../../contract/contract.js';
import { field, isRecord, type Manifest, walk } from '../../contract/dot-path.js';
import { isLabel, isObjectName } from '../../contract/names.js';
import { expand, type ObjectRef } from '../../contract/object-ref.js';
import { Refusal } from '../../contract/refusal.js';
import { checkMemberReady } from './members.js';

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
  ref: ObjectRef,
  object: Manifest,
  contract: Contract,
  verb: ServiceVerb,
): Target {
  checkMemberReady(ref, object);
  const namespace = runtimeNamespaceOf(ref);
  checkClaimedNamespace(object, contract, namespace);

  if (verb.port === undefined) throw unresolved(`${contract.owner} gives this verb no port`);
  const service = serviceNameOf(ref, object, verb, namespace);
  if (service === undefined) throw unresolved(`${contract.owner} gives this verb no servicePath`);
  if (!isLabel(service)) throw unresolved(`serviceName gives "${service}", which cannot name a Service`);

  const secret = verb.sendsToken ? secretNameOf(ref, object, contract, namespace) : undefined;

  const labels = Object.entries(ref.kind.serviceLabels).map(([key, value]) => [key, expand(value, ref)]);
  return { namespace, service, port: verb.port, secret, labels: Object.fromEntries(labels) };
}

export function serviceNameOf(
  ref: ObjectRef,
  object: Manifest,
  verb: ServiceVerb,
  namespace: string,
): string | undefined {
  if (verb.servicePath) return nameInRef(object, verb.servicePath, namespace, isLabel);
  return verb.serviceName && expand(verb.serviceName, ref);
}

function secretNameOf(
  ref: ObjectRef,
  object: Manifest,
  contract: Contract,
  namespace: string,
): string | undefined {
  if (contract.tokenSecretPath) return nameInRef(object, contract.tokenSecretPath, namespace, isObjectName);
  if (!contract.tokenSecretName) return undefined;
  const name = expand(contract.tokenSecretName, ref);
  if (!isObjectName(name)) throw unresolved(`tokenSecretName gives "${name}", which cannot name a Secret`);
  return name;
}

/** It follows from the config and the address alone: nothing in the object has a say. */
export function runtimeNamespaceOf(ref: ObjectRef): string {
  const namespace = expand(ref.kind.runtimeNamespace, ref);
  if (isLabel(namespace)) return namespace;
  throw new Refusal(409, 'confine', `runtimeNamespace gives "${namespace}", which cannot name a namespace`);
}

export function checkClaimedNamespace(object: Manifest, contract: Contract, namespace: string): void {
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

/** The name at `path`: a plain one, or a `{name, namespace}` that does not point outside `namespace`. */
export function nameInRef(
  object: Manifest,
  path: string,
  namespace: string,
  isValid: (name: unknown) => name is string,
): string {
  const ref = walk(object, path);
  if (ref === undefined || ref === '') throw unresolved(`${path} is not set`);
  if (isValid(ref)) return ref;
  if (!isRecord(ref)) throw unresolved(`${path} must be a valid Kubernetes name, or an object with a name`);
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

export function isAgentPort(
  ref: ObjectRef,
  object: Manifest,
  verbs: Verbs,
  target: Target,
  port: { readonly name: string; readonly number: number },
): boolean {
  return [...verbs.values()].some((verb) => {
    if (verb.type !== 'http' || !verb.isOfAgent) return false;
    if (verb.port !== port.name && Number(verb.port) !== port.number) return false;
    try {
      return serviceNameOf(ref, object, verb, target.namespace) === target.service;
    } catch (error) {
      if (error instanceof Refusal) return false;
      throw error;
    }
  });
}
