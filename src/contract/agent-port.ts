import type { ServicePort } from './confine.js';
import type { ServiceVerb, Verbs } from './contract.js';
import type { Manifest } from './dot-path.js';
import type { ObjectRef } from './object-ref.js';
import { Refusal } from './refusal.js';
import { serviceNameOf, type Target } from './resolve.js';

const AGENT_VERBS = ['log', 'sync'];
const CHANGES = ['env', 'restart', 'sync'];

/** A contract does not say which port is the agent's, but `log` and `sync` go nowhere else. */
export function isAgentPort(
  ref: ObjectRef,
  object: Manifest,
  verbs: Verbs,
  target: Target,
  port: ServicePort,
): boolean {
  return AGENT_VERBS.some((name) => {
    const verb = verbs.get(name);
    if (verb?.type !== 'http' || (verb.port !== port.name && Number(verb.port) !== port.number)) return false;
    try {
      return serviceNameOf(ref, object, verb, target.namespace) === target.service;
    } catch (error) {
      if (error instanceof Refusal) return false;
      throw error;
    }
  });
}

/** Whether a call changes only the Pod that gets it. The agent's paths count under any name. */
export function changesOnePod(name: string | undefined, verb: ServiceVerb, isForAgent: boolean): boolean {
  return CHANGES.some((change) => name === change || (isForAgent && verb.upstreamPath === `/${change}`));
}
