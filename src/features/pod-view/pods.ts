import type { PodForm, TableForm } from '../../protocol/pod-view.js';
import { clock } from '../../support/clock.js';
import { durationInWords } from '../../support/duration.js';
import type { PodSummary } from './pod-summary.js';

// Pods and their Table, as Kubernetes' clients read them.

export interface ShownPod extends PodSummary {
  readonly containers: readonly string[];
  readonly defaultContainer: string;
}

export type PodEvent =
  | { readonly type: 'ADDED' | 'MODIFIED' | 'DELETED'; readonly pod: ShownPod }
  | {
      readonly type: 'BOOKMARK';
      readonly metadata: {
        readonly resourceVersion: string | undefined;
        readonly annotations?: object | undefined;
      };
    };

const COLUMNS = [
  ['Name', "The object's name."],
  ['Ready', "The object's Ready condition."],
  ['State', "The object's phase."],
  ['Template', 'The Template of an Instance.'],
  ['Age', 'The time since the object was created.'],
  ['Last-Activity', 'The time since activity was last recorded on the object.'],
  ['Suspends-In', 'The time left until the object is suspended, if nothing calls it.'],
].map(([name, description]) => ({
  name,
  type: 'string',
  format: name === 'Name' ? 'name' : '',
  description,
  priority: 0,
}));

const COLUMNS_WITHOUT_IDLE = COLUMNS.slice(0, -2);

const TABLE = { kind: 'Table', apiVersion: 'meta.k8s.io/v1' };
const POD = { kind: 'Pod', apiVersion: 'v1' };

function tableOf({ showsIdle }: TableForm): object {
  return { ...TABLE, columnDefinitions: showsIdle ? COLUMNS : COLUMNS_WITHOUT_IDLE };
}

/** A table gains the columns of `idle` once one of its Pods has that. */
export function widenFor(form: PodForm, pods: readonly PodSummary[]): void {
  if (form !== 'Pod') form.showsIdle ||= pods.some(({ idle }) => idle);
}

/** The answer to a get, or the object of a watch event. */
export function onePod(pod: ShownPod, form: PodForm): object {
  if (form === 'Pod') return podOf(pod);
  return {
    ...tableOf(form),
    metadata: { resourceVersion: pod.resourceVersion },
    rows: [listItem(pod, form)],
  };
}

export function eventLine(event: PodEvent, form: PodForm): string {
  const object = event.type === 'BOOKMARK' ? bookmark(event.metadata, form) : onePod(event.pod, form);
  return `${JSON.stringify({ type: event.type, object })}\n`;
}

function bookmark(metadata: object, form: PodForm): object {
  return form === 'Pod' ? { ...POD, metadata } : { ...tableOf(form), metadata, rows: [] };
}

/** A list is written in pieces: this, its items with commas between, and `listEnd`. */
export function listStart(form: PodForm): string {
  const empty =
    form === 'Pod' ? { kind: 'PodList', apiVersion: 'v1', items: [] } : { ...tableOf(form), rows: [] };
  return JSON.stringify(empty).slice(0, -']}'.length);
}

export function listEnd(metadata: object): string {
  return `],"metadata":${JSON.stringify(metadata)}}`;
}

export function listItem(pod: ShownPod, form: PodForm): object {
  if (form === 'Pod') return podOf(pod);
  const now = clock.wallTime();
  const cells = [
    pod.name,
    pod.ready,
    pod.state,
    pod.template ?? '<none>',
    durationInWords(now - Date.parse(pod.createdAt ?? '')),
  ];
  if (form.showsIdle) cells.push(...idleCells(pod, now));
  if (form.includeObject === 'None') return { cells };
  if (form.includeObject === 'Object') return { cells, object: podOf(pod) };
  return {
    cells,
    object: { kind: 'PartialObjectMetadata', apiVersion: TABLE.apiVersion, metadata: metadataOf(pod) },
  };
}

function idleCells({ idle }: ShownPod, now: number): string[] {
  if (!idle) return ['<none>', '<none>'];
  const { lastActivity, suspendAt } = idle;
  const since = lastActivity === undefined ? '<unknown>' : `${durationInWords(now - lastActivity)} ago`;
  if (typeof suspendAt === 'number') return [since, durationInWords(suspendAt - now)];
  return [since, suspendAt === 'never' ? '<none>' : '<unknown>'];
}

function metadataOf({
  name,
  namespace,
  uid,
  resourceVersion,
  createdAt,
  labels,
  defaultContainer,
}: ShownPod): object {
  const annotations = { 'kubectl.kubernetes.io/default-container': defaultContainer };
  return { name, namespace, uid, resourceVersion, creationTimestamp: createdAt, labels, annotations };
}

/** kubectl will not exec or forward unless a Pod is `Running`, so a suspended one is too. stern wants a container's ID. */
function podOf(pod: ShownPod): object {
  const image = 'sluice.dev/component';
  const reason = pod.idle && pod.idle.state !== 'running' ? pod.state : undefined;
  return {
    ...POD,
    metadata: metadataOf(pod),
    spec: { containers: pod.containers.map((name) => ({ name, image })) },
    status: {
      phase: 'Running',
      conditions: [{ type: 'Ready', status: pod.ready, reason }],
      containerStatuses: pod.containers.map((name) => ({
        name,
        image,
        imageID: '',
        containerID: `sluice://${pod.uid ?? pod.name}/${name}`,
        ready: pod.ready === 'True',
        restartCount: 0,
        state: { running: { startedAt: pod.createdAt } },
      })),
    },
  };
}
