import { textAt } from '../../../contract/dot-path.js';
import { labelsOf } from '../../../contract/labels.js';
import { expand } from '../../../contract/object-ref.js';
import { defaultPod } from '../choose.js';
import {
  type Container,
  type ContainerSpec,
  containerSpecsOf,
  DEFAULT_CONTAINER,
  defaultContainerOf,
  type Pod,
  type Run,
} from '../pod.js';
import { statusOf } from '../status.js';
import { podSpecOf, podTemplateOf } from './object-rows.js';
import { type Row, rowOf } from './row.js';
import type { Inspected, Viewer } from './viewer.js';

/** The only container of a placeholder whose object has no Pod template. It stands for the default one. */
export const ANY_CONTAINER = 'main';

/** The last row made of each Pod, which most of its watchers then share. */
const lastRows = new WeakMap<Pod, { readonly variant: string; readonly row: Row }>();

export async function podRows(viewer: Viewer, workload: Inspected, pods = workload.pods): Promise<Row[]> {
  const hasLogText = pods.some(({ containers }) =>
    containers.some(({ now, last }) => now?.logText ?? last?.logText),
  );
  const showsLogText = hasLogText && (await viewer.mayUse(workload, 'log'));
  const variant = `${workload.namespace} ${showsLogText}`;
  return pods.map((pod) => {
    const last = lastRows.get(pod);
    const row = last?.variant === variant ? last.row : podRow(pod, workload.namespace, showsLogText);
    lastRows.set(pod, { variant, row });
    return row;
  });
}

/** The rows of a workload in a list. */
export async function listedRows(viewer: Viewer, workload: Inspected): Promise<Row[]> {
  const isAway = workload.state !== 'running' && workload.pods.every(({ deletedAt }) => deletedAt);
  if (isAway || workload.problem) return [placeholderRow(workload)];
  const rows = await podRows(viewer, workload);
  const chosen = await defaultRow(viewer, workload);
  return chosen ? [...rows, aliasOf(chosen, workload.ref.name)] : rows;
}

/** `kubectl wait` and `kubectl get --watch` select a Pod by the name that they were given. */
function aliasOf({ object, cells, fields }: Row, name: string): Row {
  const renamed = { ...object, metadata: { ...object.metadata, name } };
  return {
    isAlias: true,
    ...rowOf(renamed, [name, ...cells.slice(1)], { ...fields, 'metadata.name': name }),
  };
}

/** What an object's own name gives. kubectl calls only a Pod that runs, so one that is waking is not shown yet. */
export async function defaultRow(viewer: Viewer, workload: Inspected): Promise<Row | undefined> {
  if (workload.state !== 'running') return placeholderRow(workload);
  const pod = defaultPod(workload.pods);
  return pod && (await podRows(viewer, workload, [pod]))[0];
}

function podRow(pod: Pod, namespace: string, showsLogText: boolean): Row {
  const { name, uid, labels, controller, phase, reason, message, conditions, containers } = pod;
  const statusesOf = (type: Container['type']): object[] | undefined => {
    const reported = containers.filter((each) => each.type === type && each.now);
    return reported.length > 0
      ? reported.map((each) => containerStatusOf(each, uid, showsLogText))
      : undefined;
  };
  const object = {
    metadata: {
      ...{ name, namespace, uid, labels, creationTimestamp: pod.createdAt, deletionTimestamp: pod.deletedAt },
      annotations: { [DEFAULT_CONTAINER]: pod.defaultContainer },
      ownerReferences: controller && [{ ...controller, controller: true }],
    },
    spec: podSpecOf(containers),
    status: {
      ...{ phase, reason, message, conditions, startTime: pod.startedAt },
      containerStatuses: statusesOf(undefined),
      initContainerStatuses: statusesOf('init'),
      ephemeralContainerStatuses: statusesOf('ephemeral'),
    },
  };
  const lasting = containers.filter(({ type, isSidecar }) => !type || isSidecar);
  const ready = `${lasting.filter((each) => each.isReady).length}/${lasting.length}`;
  const restarts = containers.reduce((sum, each) => sum + each.restarts, 0);
  return rowOf(object, [name, ready, statusOf(pod), `${restarts}`, { since: pod.createdAt }], {
    'status.phase': phase,
  });
}

/** stern tells one run from the next by its container's ID. */
function containerStatusOf(
  { name, image, now, last, isReady: ready, restarts }: Container,
  podUid: string,
  showsLogText: boolean,
): object {
  const idOf = (run: Run | undefined): string | undefined =>
    run && run.state !== 'waiting'
      ? `sluice://${podUid}/${name}/${restarts - Number(run === last && now?.state !== 'waiting')}`
      : undefined;
  const stateOf = (run: Run | undefined): object => {
    if (!run) return {};
    const { state, reason, exitCode, startedAt, finishedAt } = run;
    const message = run.message ?? (showsLogText ? run.logText : undefined);
    const containerID = state === 'terminated' ? idOf(run) : undefined;
    return { [state]: { reason, message, exitCode, startedAt, finishedAt, containerID } };
  };
  return {
    ...{ name, image, imageID: '', containerID: idOf(now) ?? idOf(last), ready, restartCount: restarts },
    started: now?.state === 'running',
    state: stateOf(now),
    lastState: stateOf(last),
  };
}

/** For a workload that is suspended or waking, or whose Pods cannot be listed. kubectl calls only a `Running` Pod. */
function placeholderRow({ ref, object, contract, namespace, state, problem }: Inspected): Row {
  const template = podTemplateOf(object);
  const declared = containerSpecsOf(template).filter(({ type, isSidecar }) => !type || isSidecar);
  const any: ContainerSpec = {
    name: ANY_CONTAINER,
    type: undefined,
    isSidecar: false,
    image: '',
    ports: [],
    hasAgent: false,
  };
  const specs = declared.length > 0 ? declared : [any];
  const picked = Object.entries(contract.pods?.labels ?? {}).map(([key, pattern]) => [
    key,
    expand(pattern, ref),
  ]);
  const createdAt = textAt(object, 'metadata.creationTimestamp');
  const reason = problem ? 'Unavailable' : state === 'suspended' ? 'Suspended' : 'Waking';
  const now: Run = problem ? { state: 'waiting', reason } : { state: 'running', startedAt: createdAt };
  const pod: Pod = {
    ...{ name: ref.name, namespace, uid: textAt(object, 'metadata.uid') ?? ref.name, id: '' },
    ...{ createdAt: createdAt ?? '', startedAt: undefined, deletedAt: undefined, controller: undefined },
    ...{ phase: problem ? 'Unknown' : 'Running', reason, message: problem?.message },
    ...{
      address: undefined,
      node: undefined,
      isHostNetwork: false,
      violation: undefined,
      restartPolicy: undefined,
    },
    labels: { ...labelsOf(template), ...Object.fromEntries(picked) },
    conditions: [{ type: 'Ready', status: 'False', reason }],
    containers: specs.map((spec) => ({ now, last: undefined, isReady: false, restarts: 0, ...spec })),
    defaultContainer: defaultContainerOf(template, specs),
  };
  return podRow(pod, namespace, false);
}
