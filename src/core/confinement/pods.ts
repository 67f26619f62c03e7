import type { Contract } from '../../contract/contract.js';
import { type Manifest, textAt } from '../../contract/dot-path.js';
import { LABEL_VALUE } from '../../contract/label-selector.js';
import { carries, type Labels } from '../../contract/labels.js';
import { expand, type ObjectRef } from '../../contract/object-ref.js';
import { missingPlaceholder } from '../../contract/pods.js';
import { Refusal } from '../../contract/refusal.js';
import { checkClaimedNamespace, runtimeNamespaceOf } from './resolve.js';

/** Owners can name each other in a circle. */
const MAX_OWNERS = 8;
const MAX_LABEL_VALUE_LENGTH = 63;

declare const confined: unique symbol;

/** A Pod, or an owner between it and an object. */
export interface Controlled {
  readonly uid: string;
  readonly namespace: string;
  readonly controller: { readonly uid: string } | undefined;
}

export interface PodClaims extends Controlled {
  readonly name: string;
  /** Its id as a replica. */
  readonly id: string;
  readonly createdAt: string;
  readonly labels: Labels;
  /** Absent unless it is the Pod's own, and still is. */
  readonly address: string | undefined;
}

/** A Pod that belongs to the object of a call. Only this file makes one. */
export type ConfinedPod<Pod extends PodClaims = PodClaims> = Pod & { readonly [confined]: true };

/** Which Pods are an object's: those of the namespace that carry the labels or, with none, that it owns. */
export type PodScope = { readonly namespace: string } & (
  | { readonly labels: Labels }
  | { readonly ownerUid: string }
);

export function podScopeOf(ref: ObjectRef, object: Manifest, contract: Contract): PodScope {
  const namespace = runtimeNamespaceOf(ref);
  if (contract.runtimeNamespacePath) checkClaimedNamespace(object, contract, namespace);
  const patterns = contract.pods?.labels;
  if (!patterns) {
    const ownerUid = textAt(object, 'metadata.uid');
    if (!ownerUid) throw refuse('the object has no UID, so it owns no Pod');
    return { namespace, ownerUid };
  }
  const missing = missingPlaceholder(patterns, ref.kind.runtimeNamespace, ref.kind);
  if (missing) throw refuse(`the labels of ${contract.owner} must hold ${missing} to pick one object's Pods`);
  const labels = Object.entries(patterns).map(([key, pattern]) => [key, expand(pattern, ref)] as const);
  for (const [key, value] of labels)
    if (value.length > MAX_LABEL_VALUE_LENGTH || !LABEL_VALUE.test(value))
      throw refuse(`pods.labels gives ${key} the value "${value}", which no label can have`);
  return { namespace, labels: Object.fromEntries(labels) };
}

export function confinePods<Pod extends PodClaims>(
  scope: PodScope,
  pods: readonly Pod[],
  owners: readonly Controlled[],
): ConfinedPod<Pod>[] {
  const isInside = ({ namespace }: Controlled): boolean => namespace === scope.namespace;
  const byUid = new Map(owners.filter(isInside).map((owner) => [owner.uid, owner]));
  const belongs = (pod: Pod): boolean => {
    if ('labels' in scope) return carries(pod.labels, scope.labels);
    let owner: Controlled | undefined = pod;
    for (let depth = 0; owner?.controller && depth <= MAX_OWNERS; depth++) {
      if (owner.controller.uid === scope.ownerUid) return true;
      owner = byUid.get(owner.controller.uid);
    }
    return false;
  };
  return pods.filter((pod): pod is ConfinedPod<Pod> => isInside(pod) && belongs(pod));
}

function refuse(message: string): Refusal {
  return new Refusal(409, 'confine', message);
}
