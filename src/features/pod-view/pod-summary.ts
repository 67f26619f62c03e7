import { field, isRecord, listAt, type Manifest, textAt, walk } from '../../contract/dot-path.js';
import { labelsOf } from '../../contract/labels.js';
import { isLabel } from '../../contract/names.js';
import type { Kind } from '../../contract/object-ref.js';
import type { Schedule } from '../../core/core.js';

const MAX_STATE_LENGTH = 63;

export type Readiness = 'True' | 'False' | 'Unknown';

/** All that the Pod view may tell of an object. Nothing past this point sees the object itself. */
export interface PodSummary {
  readonly name: string;
  readonly namespace: string;
  readonly uid: string | undefined;
  readonly resourceVersion: string | undefined;
  readonly createdAt: string | undefined;
  readonly labels: Readonly<Record<string, string>>;
  readonly template: string | undefined;
  readonly ready: Readiness;
  readonly state: string;
  /** Only for an object whose workload does not always run. */
  readonly idle?: Schedule;
}

/** The Pods that an object is shown as, in the namespace that was asked for or in all: one, or one a member. */
export function summariesOf(kind: Kind, object: Manifest, shownIn: string | undefined): PodSummary[] {
  const common = {
    name: textAt(object, 'metadata.name') ?? '',
    uid: textAt(object, 'metadata.uid'),
    resourceVersion: textAt(object, 'metadata.resourceVersion'),
    createdAt: textAt(object, 'metadata.creationTimestamp'),
    labels: labelsOf(object),
    template: kind.contract ? undefined : textAt(object, 'spec.template'),
  };
  const { members } = kind;
  if (!members) {
    const namespace = (kind.namespaced ? textAt(object, 'metadata.namespace') : shownIn) || 'default';
    const ready = readinessOf(object);
    const state = textAt(object, 'status.phase')?.slice(0, MAX_STATE_LENGTH) || stateOf(ready);
    return [{ ...common, namespace, ready, state }];
  }
  // The object's own phase and conditions would tell of other members.
  const all = walk(object, members.path);
  const namespaces = shownIn ? [shownIn] : Object.keys(isRecord(all) ? all : {}).sort();
  return namespaces
    .filter((namespace) => isLabel(namespace) && field(all, namespace) !== undefined)
    .map((namespace) => {
      const ready = walk(field(all, namespace), members.field) === members.equals ? 'True' : 'False';
      return { ...common, namespace, ready, state: stateOf(ready) };
    });
}

export function withSchedule(summary: PodSummary, idle: Schedule | undefined): PodSummary {
  if (!idle) return summary;
  if (idle.state === 'running') return { ...summary, idle };
  return { ...summary, ready: 'False', state: idle.state === 'waking' ? 'Waking' : 'Suspended', idle };
}

/** A Deployment calls its condition `Available`. */
function readinessOf(object: Manifest): Readiness {
  if (hasNoReplica(object)) return 'False';
  const named = (type: string): unknown =>
    listAt(object, 'status.conditions').find((condition) => field(condition, 'type') === type);
  const condition = named('Ready') ?? named('Available');
  const status = field(condition, 'status');
  if (status !== 'True') return status === 'False' ? status : 'Unknown';
  const observed = field(condition, 'observedGeneration') ?? walk(object, 'status.observedGeneration');
  const isStale = Number(observed) < Number(walk(object, 'metadata.generation'));
  return isStale ? 'False' : 'True';
}

/** A Deployment is `Available` with none, if it wants none or its strategy lets all be away. */
function hasNoReplica(object: Manifest): boolean {
  const unavailable = Number(walk(object, 'status.unavailableReplicas'));
  return walk(object, 'spec.replicas') === 0 || unavailable >= Number(walk(object, 'status.replicas') ?? 0);
}

function stateOf(ready: Readiness): string {
  return { True: 'Ready', False: 'NotReady', Unknown: 'Unknown' }[ready];
}
