import { annotationOf, field, listAt, type Manifest, textAt, walk } from '../../contract/dot-path.js';
import { labelsOf } from '../../contract/labels.js';
import { isPort } from '../../contract/names.js';
import { replicaIdOf } from '../../core/confinement/endpoints.js';
import type { Controlled, PodClaims } from '../../core/confinement/pods.js';
import { TOKEN_MOUNT } from '../../protocol/injection.js';
import { baselineViolation } from './baseline.js';
import { type IsNode, redact } from './redact.js';

export const DEFAULT_CONTAINER = 'kubectl.kubernetes.io/default-container';
const NODE_LABEL = 'kubernetes.io/hostname';

/** One state of a container. */
export interface Run {
  readonly state: 'waiting' | 'running' | 'terminated';
  readonly reason?: string | undefined;
  /** Why it waits. */
  readonly message?: string | undefined;
  /** What the container wrote as it ended, or what its hook did. It needs the right to `log`. */
  readonly logText?: string | undefined;
  readonly exitCode?: number | undefined;
  readonly startedAt?: string | undefined;
  readonly finishedAt?: string | undefined;
}

/** As a Pod or a Pod template declares it. */
export interface ContainerSpec {
  readonly name: string;
  readonly type: 'init' | 'ephemeral' | undefined;
  readonly isSidecar: boolean;
  readonly image: string;
  /** Only those for TCP. */
  readonly ports: readonly { readonly name: string | undefined; readonly port: number }[];
  /** `sluice inject` has put the agent in it. */
  readonly hasAgent: boolean;
}

export interface Container extends ContainerSpec {
  /** Absent until the kubelet has reported on it. */
  readonly now: Run | undefined;
  readonly last: Run | undefined;
  readonly isReady: boolean;
  readonly restarts: number;
}

export interface Condition {
  readonly type: string | undefined;
  readonly status: string | undefined;
  readonly reason?: string | undefined;
  readonly message?: string | undefined;
  readonly lastTransitionTime?: string | undefined;
}

/** All that the gateway keeps of a Pod. Its messages are redacted, and it holds no command, variable or volume. */
export interface Pod extends PodClaims {
  readonly controller: Controller | undefined;
  readonly deletedAt: string | undefined;
  readonly startedAt: string | undefined;
  readonly phase: string;
  readonly reason: string | undefined;
  readonly message: string | undefined;
  readonly conditions: readonly Condition[];
  /** Ordinary ones first. */
  readonly containers: readonly Container[];
  readonly defaultContainer: string;
  readonly restartPolicy: string | undefined;
  readonly isHostNetwork: boolean;
  /** The field that fails the baseline Pod Security standard. */
  readonly violation: string | undefined;
  /** Only to take it out of events. */
  readonly node: string | undefined;
}

type Controller = Readonly<Record<'apiVersion' | 'kind' | 'name' | 'uid', string>>;

export function controlledOf(object: Manifest): Controlled & Pick<Pod, 'controller'> {
  const owner = listAt(object, 'metadata.ownerReferences').find((each) => field(each, 'controller') === true);
  const of = (key: string): string => textAt(owner, key) ?? '';
  return {
    uid: textAt(object, 'metadata.uid') ?? '',
    namespace: textAt(object, 'metadata.namespace') ?? '',
    controller: owner
      ? { apiVersion: of('apiVersion'), kind: of('kind'), name: of('name'), uid: of('uid') }
      : undefined,
  };
}

export function podOf(object: Manifest): Pod {
  const controlled = controlledOf(object);
  const node = textAt(object, 'spec.nodeName');
  const nominated = textAt(object, 'status.nominatedNodeName');
  const isNode = (word: string): boolean => word === node || word === nominated;
  const { [NODE_LABEL]: _, ...labels } = labelsOf(object);
  const containers = containersOf(object, isNode);
  const pod = {
    name: textAt(object, 'metadata.name') ?? '',
    id: replicaIdOf(controlled.uid),
    createdAt: textAt(object, 'metadata.creationTimestamp') ?? '',
    deletedAt: textAt(object, 'metadata.deletionTimestamp'),
    startedAt: textAt(object, 'status.startTime'),
    labels,
    phase: textAt(object, 'status.phase') ?? 'Pending',
    reason: textAt(object, 'status.reason'),
    message: redact(textAt(object, 'status.message'), isNode),
    conditions: conditionsOf(object, isNode),
    containers,
    defaultContainer: defaultContainerOf(object, containers),
    restartPolicy: textAt(object, 'spec.restartPolicy'),
    isHostNetwork: walk(object, 'spec.hostNetwork') === true,
    violation: baselineViolation(object),
    node,
  };
  // A finalizer can keep a deleted Pod after its address has gone to another.
  const hasLostAddress = isFinished(pod) || (pod.deletedAt !== undefined && !isReady(pod));
  const address = pod.isHostNetwork || hasLostAddress ? undefined : textAt(object, 'status.podIP');
  return { address, ...controlled, ...pod };
}

export function isFinished({ phase }: Pick<Pod, 'phase'>): boolean {
  return phase === 'Succeeded' || phase === 'Failed';
}

/** Its `Ready` condition, if that is true. */
export function isReady({ conditions }: Pick<Pod, 'conditions'>): Condition | undefined {
  return conditions.find(({ type, status }) => type === 'Ready' && status === 'True');
}

export function conditionsOf(object: Manifest, isNode: IsNode = () => false): Condition[] {
  return listAt(object, 'status.conditions').map((condition) => ({
    type: textAt(condition, 'type'),
    status: textAt(condition, 'status'),
    reason: textAt(condition, 'reason'),
    message: redact(textAt(condition, 'message'), isNode),
    lastTransitionTime: textAt(condition, 'lastTransitionTime'),
  }));
}

/** `pod` may be a Pod template. */
export function containerSpecsOf(pod: unknown): ContainerSpec[] {
  const inList = (list: string, type: ContainerSpec['type']): ContainerSpec[] =>
    listAt(pod, `spec.${list}`).map((container) => ({
      name: textAt(container, 'name') ?? '',
      type,
      isSidecar: type === 'init' && field(container, 'restartPolicy') === 'Always',
      image: textAt(container, 'image') ?? '',
      ports: listAt(container, 'ports').flatMap((each) => {
        const port = field(each, 'containerPort');
        const isTcp = (field(each, 'protocol') ?? 'TCP') === 'TCP';
        return isTcp && isPort(port) ? { name: textAt(each, 'name'), port } : [];
      }),
      hasAgent: listAt(container, 'volumeMounts').some((mount) => field(mount, 'mountPath') === TOKEN_MOUNT),
    }));
  return [
    ...inList('containers', undefined),
    ...inList('initContainers', 'init'),
    ...inList('ephemeralContainers', 'ephemeral'),
  ];
}

export function defaultContainerOf(pod: unknown, containers: readonly ContainerSpec[]): string {
  const named = annotationOf(pod, DEFAULT_CONTAINER);
  return (containers.find(({ name }) => name === named) ?? containers[0])?.name ?? '';
}

function containersOf(pod: Manifest, isNode: IsNode): Container[] {
  const lists = ['containerStatuses', 'initContainerStatuses', 'ephemeralContainerStatuses'];
  const statuses = new Map(
    lists.flatMap((list) => listAt(pod, `status.${list}`)).map((status) => [field(status, 'name'), status]),
  );
  return containerSpecsOf(pod).map((spec) => {
    const status = statuses.get(spec.name);
    return {
      now: runOf(field(status, 'state'), isNode),
      last: runOf(field(status, 'lastState'), isNode),
      isReady: field(status, 'ready') === true,
      restarts: Number(field(status, 'restartCount') ?? 0),
      ...spec,
    };
  });
}

function runOf(states: unknown, isNode: IsNode): Run | undefined {
  const state = (['waiting', 'running', 'terminated'] as const).find((each) => field(states, each));
  if (!state) return undefined;
  const details = field(states, state);
  const reason = textAt(details, 'reason');
  const message = redact(textAt(details, 'message'), isNode);
  const isLogText = state === 'terminated' || reason?.includes('Hook');
  return {
    state,
    reason,
    [isLogText ? 'logText' : 'message']: message,
    exitCode: state === 'terminated' ? Number(field(details, 'exitCode') ?? 0) : undefined,
    startedAt: textAt(details, 'startedAt'),
    finishedAt: textAt(details, 'finishedAt'),
  };
}
