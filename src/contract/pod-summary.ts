import { field, isRecord, listAt, type Manifest, textAt, walk } from './dot-path.js';
import { type IdlePolicy, suspendAt } from './idle-policy.js';
import { credibleMarker, type IdleState, idleStatusOf, wakeDeadline } from './idle-state.js';
import { isLabel } from './names.js';
import type { Kind } from './object-ref.js';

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
  /** Only for an object with `idle`. */
  readonly idle?: PodIdleness;
}

/** Times are in milliseconds since the epoch. */
export interface PodIdleness {
  readonly state: IdleState;
  readonly lastActivity: number | undefined;
  /** `unknown` until the object has a marker. */
  readonly suspendAt: number | 'never' | 'unknown';
}

/** The Pods that an object is shown as, in the namespace that was asked for or in all: one, or one a member. */
export function summariesOf(kind: Kind, object: Manifest, asked: string | undefined): PodSummary[] {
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
    const namespace = (kind.namespaced ? textAt(object, 'metadata.namespace') : asked) || 'default';
    const ready = readinessOf(object);
    const state = textAt(object, 'status.phase')?.slice(0, MAX_STATE_LENGTH) || stateOf(ready);
    return [{ ...common, namespace, ready, state }];
  }
  // The object's own phase and conditions would tell of other members.
  const all = walk(object, members.path);
  const namespaces = asked ? [asked] : Object.keys(isRecord(all) ? all : {}).sort();
  return namespaces
    .filter((namespace) => isLabel(namespace) && field(all, namespace) !== undefined)
    .map((namespace) => {
      const ready = walk(field(all, namespace), members.field) === members.equals ? 'True' : 'False';
      return { ...common, namespace, ready, state: stateOf(ready) };
    });
}

/** Adds what the object's annotations say of its idleness. `suspends` is whether the source can suspend at all. */
export function withIdleness(
  summary: PodSummary,
  object: Manifest,
  { policy, suspends, now }: { policy: IdlePolicy; suspends: boolean; now: number },
): PodSummary {
  const status = idleStatusOf(object, policy);
  const lastActivity = credibleMarker(status, now);
  const idle = { state: 'running', lastActivity, suspendAt: 'never' } as const;
  if (!suspends) return { ...summary, idle };
  if (status.suspension === 'suspended')
    return { ...summary, ready: 'False', state: 'Suspended', idle: { ...idle, state: 'suspended' } };

  const due = lastActivity === undefined ? 'unknown' : suspendAt(policy, lastActivity);
  const awake = { ...idle, suspendAt: status.exemption ? 'never' : due } as const;
  const isUp = summary.ready === 'True' || Number(walk(object, 'status.readyReplicas')) > 0;
  if (isUp || wakeDeadline(status, now) === undefined) return { ...summary, idle: awake };
  return { ...summary, ready: 'False', state: 'Waking', idle: { ...awake, state: 'waking' } };
}

export function labelsOf(object: Manifest): Record<string, string> {
  const labels = walk(object, 'metadata.labels');
  const entries = Object.entries(isRecord(labels) ? labels : {});
  return Object.fromEntries(
    entries.filter((entry): entry is [string, string] => typeof entry[1] === 'string'),
  );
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
