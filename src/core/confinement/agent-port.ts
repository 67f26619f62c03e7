import type { Verbs } from '../../contract/contract.js';
import type { Manifest } from '../../contract/dot-path.js';
import type { ObjectRef } from '../../contract/object-ref.js';
import { Refusal } from '../../contract/refusal.js';
import type { ServicePort } from './confine.js';
import { serviceNameOf, type Target } from './resolve.js';

export function isAgentPort(
  ref: ObjectRef,
  object: Manifest,
  verbs: Verbs,
  target: Target,
  port: ServicePort,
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
