import type { Contract } from '../../contract/contract.js';
import { type Labels, labelsOf } from '../../contract/labels.js';
import type { Kind } from '../../contract/object-ref.js';
import { type ConfinedPod, type Controlled, confinePods, podScopeOf } from '../../core/confinement/pods.js';
import type { Described } from '../../core/decision/checks.js';
import type { DecisionContext } from '../../core/decision/context.js';
import type { Selectable } from '../../sources/object-store.js';
import { controlledOf, type Pod, podOf } from './pod.js';

export type OwnPod = ConfinedPod<Pod>;

function pickedByLabels<Item extends { readonly labels: Labels }>(
  group: string,
  resource: string,
  convert: Selectable<Item>['convert'],
): Selectable<Item> {
  const ofRuntime = { group, version: 'v1', resource, isOfRuntime: true };
  return { resource: ofRuntime, namespaced: true, convert, labelsOf: ({ labels }) => labels };
}

const owners = (group: string, resource: string): Selectable<Controlled> =>
  pickedByLabels(group, resource, (object) => ({ labels: labelsOf(object), ...controlledOf(object) }));

const PODS = pickedByLabels('', 'pods', podOf);
const REPLICA_SETS = owners('apps', 'replicasets');
const JOBS = owners('batch', 'jobs');
const ANY_OWNERS = [
  REPLICA_SETS,
  JOBS,
  ...['deployments', 'statefulsets', 'daemonsets'].map((resource) => owners('apps', resource)),
  owners('batch', 'cronjobs'),
];

/** What stands between each of Kubernetes' own workloads and its Pods. */
const OWNERS = new Map<string, readonly Selectable<Controlled>[]>([
  ['deployments.apps', [REPLICA_SETS]],
  ['cronjobs.batch', [JOBS]],
  ['replicasets.apps', []],
  ['statefulsets.apps', []],
  ['daemonsets.apps', []],
  ['jobs.batch', []],
]);

export function ownersBelow(
  { group, resource }: Kind,
  { pods }: Contract,
): readonly Selectable<Controlled>[] {
  return pods?.labels ? [] : (OWNERS.get(`${resource}.${group}`) ?? ANY_OWNERS);
}

/** The Pods that belong to the object, oldest first. Every gateway arrives at the same order. */
export async function findPods(
  { ref, object, contract }: Described,
  { lookups }: Pick<DecisionContext, 'lookups'>,
): Promise<OwnPod[]> {
  const scope = podScopeOf(ref, object, contract);
  // The selector of one of Kubernetes' own workloads proves nothing. It only makes the lists shorter.
  const isOwnWorkload = OWNERS.has(`${ref.kind.resource}.${ref.kind.group}`);
  const labels =
    'labels' in scope ? scope.labels : isOwnWorkload ? labelsOf(object, 'spec.selector.matchLabels') : {};
  const pods = await lookups.select(PODS, scope.namespace, { labels });
  const between: (readonly Controlled[])[] = [];
  for (const from of pods.length > 0 ? ownersBelow(ref.kind, contract) : [])
    between.push(await lookups.select(from, scope.namespace, { labels }));
  const rank = ({ createdAt, id }: Pod): string => `${createdAt} ${id}`;
  return confinePods(scope, pods, between.flat()).sort((a, b) => (rank(a) < rank(b) ? -1 : 1));
}
