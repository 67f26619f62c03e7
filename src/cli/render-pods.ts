import {
  allVerbs,
  type ExecVerb,
  type ServiceVerb,
  serviceVerbBehind,
  type Verb,
  type VerbAddress,
} from '../contract/contract.js';
import { labelSelectorOf } from '../contract/labels.js';
import { Refusal } from '../contract/refusal.js';
import { podScopeOf } from '../core/confinement/pods.js';
import { resolveTarget } from '../core/confinement/resolve.js';
import type { CheckContext, Described } from '../core/decision/checks.js';

type Served = readonly [VerbAddress, Verb];

/** In a kind that has `pods` and a data plane, the Pods serve an object that lacks the data plane's Services. */
export async function servedVerbs(described: Described, context: CheckContext): Promise<Served[]> {
  const { contract } = described;
  const declared = allVerbs(contract);
  const { pods } = contract;
  if (!pods || contract.template !== undefined) return declared;
  const found = await Promise.all(declared.map(([, verb]) => hasService(verb, described, context)));
  return declared.flatMap(([address, verb], index): Served[] => {
    if (found[index] || verb.type === 'status') return [[address, verb]];
    const ofPods = address.component === undefined && pods.verbs.get(address.verb);
    if (ofPods) return [[address, ofPods]];
    return found.includes(true) ? [[address, verb]] : [];
  });
}

export function podsTargetOf(
  { ref, object, contract }: Described,
  verb: ServiceVerb | ExecVerb,
  { transport }: CheckContext,
): string {
  if (verb.type !== 'exec' && !verb.isLog) transport.requireDirect("reaches no Pod's port; this verb");
  // A manifest has no UID until it is applied.
  const scope = podScopeOf(ref, { ...object, metadata: { uid: 'to come' } }, contract);
  const which = 'labels' in scope ? `with the labels ${labelSelectorOf(scope.labels)}` : 'that it owns';
  return `the Pods in ${scope.namespace} ${which}${verb.type === 'tunnel' ? ' (TCP)' : ''}`;
}

async function hasService(
  declared: Verb,
  { ref, object, contract }: Described,
  { lookups }: CheckContext,
): Promise<boolean> {
  const verb = serviceVerbBehind(declared);
  if (!verb || verb.isOfPods) return false;
  try {
    await lookups.servicePort(resolveTarget(ref, object, contract, verb));
    return true;
  } catch (error) {
    if (error instanceof Refusal) return false;
    throw error;
  }
}
