import { annotationOf, type Manifest, textAt, walk } from '../../../contract/dot-path.js';
import { labelsOf } from '../../../contract/labels.js';
import { pick } from '../../../contract/trim.js';
import { type ContainerSpec, conditionsOf, containerSpecsOf, DEFAULT_CONTAINER } from '../pod.js';
import { type Row, rowOf } from './row.js';
import type { Viewer } from './viewer.js';
import type { Workload } from './workloads.js';

const MAX_STATE_LENGTH = 63;

const fields = (names: string): Record<string, true> =>
  Object.fromEntries(names.split(/\s+/).map((name) => [name, true]));

/** All that is shown of an object, besides its Pod template and its conditions. */
const SPEC = {
  ...fields(
    'replicas paused parallelism completions backoffLimit schedule timeZone suspend concurrencyPolicy',
  ),
  selector: { matchLabels: true, matchExpressions: { key: true, operator: true, values: true } },
  strategy: { type: true },
  updateStrategy: { type: true },
} as const;
const STATUS = fields(`observedGeneration phase replicas readyReplicas availableReplicas unavailableReplicas
  updatedReplicas currentReplicas currentRevision updateRevision desiredNumberScheduled currentNumberScheduled
  updatedNumberScheduled numberReady numberAvailable numberUnavailable succeeded failed ready startTime
  completionTime lastScheduleTime lastSuccessfulTime`);

export function objectRow(viewer: Viewer, workload: Workload): Row {
  const { ref, object } = workload;
  const createdAt = textAt(object, 'metadata.creationTimestamp');
  const { spec, status } = pick(object, { spec: SPEC, status: STATUS });
  const template = shownTemplateOf(podTemplateOf(object));
  const active = walk(object, 'status.active');
  const shown = {
    metadata: {
      ...{ name: ref.name, namespace: ref.namespace, uid: textAt(object, 'metadata.uid') },
      creationTimestamp: createdAt,
      generation: walk(object, 'metadata.generation'),
      labels: labelsOf(object),
    },
    spec: {
      ...Object(spec),
      ...(walk(object, 'spec.jobTemplate') ? { jobTemplate: { spec: { template } } } : { template }),
    },
    // A CronJob's `active` is a list of its Jobs.
    status: {
      ...Object(status),
      active: typeof active === 'number' ? active : undefined,
      conditions: conditionsOf(object),
    },
  };
  const [ready, wanted] = countsOf(object);
  const state = { suspended: 'Suspended', waking: 'Waking', running: stateOf(object) }[
    viewer.stateOf(workload, ready > 0)
  ];
  return rowOf(shown, [
    ref.name,
    Number.isNaN(wanted) ? '<none>' : `${ready}/${wanted}`,
    state,
    { since: createdAt },
  ]);
}

export function podTemplateOf(object: Manifest): unknown {
  return walk(object, 'spec.jobTemplate.spec.template') ?? walk(object, 'spec.template');
}

export function podSpecOf(containers: readonly ContainerSpec[]): object {
  const of = (wanted: ContainerSpec['type']): object[] | undefined => {
    const found = containers.filter(({ type }) => type === wanted);
    const shown = found.map(({ name, image, ports, isSidecar }) => ({
      name,
      image,
      ports: ports.map((each) => ({ name: each.name, containerPort: each.port, protocol: 'TCP' })),
      restartPolicy: isSidecar ? 'Always' : undefined,
    }));
    return shown.length > 0 ? shown : undefined;
  };
  // `kubectl debug` crashes on a Pod that has no securityContext.
  return {
    containers: of(undefined),
    initContainers: of('init'),
    ephemeralContainers: of('ephemeral'),
    securityContext: {},
  };
}

function shownTemplateOf(template: unknown): object | undefined {
  const containers = containerSpecsOf(template);
  const annotations = { [DEFAULT_CONTAINER]: annotationOf(template, DEFAULT_CONTAINER) };
  if (containers.length === 0) return undefined;
  return { metadata: { labels: labelsOf(template), annotations }, spec: podSpecOf(containers) };
}

/** The second is NaN for an object that does not count its Pods. */
function countsOf(object: Manifest): [ready: number, wanted: number] {
  const first = (...paths: string[]): unknown =>
    paths.map((path) => walk(object, path)).find(Number.isInteger);
  return [
    Number(first('status.readyReplicas', 'status.numberReady', 'status.succeeded') ?? 0),
    Number(first('spec.replicas', 'status.desiredNumberScheduled', 'spec.completions')),
  ];
}

function stateOf(object: Manifest): string {
  const conditions = conditionsOf(object);
  const holds = (wanted: string): boolean =>
    conditions.some(({ type, status }) => type === wanted && status === 'True');
  const [ready, wanted] = countsOf(object);
  const named =
    ['Failed', 'Complete'].find(holds) ?? textAt(object, 'status.phase')?.slice(0, MAX_STATE_LENGTH);
  if (named) return named;
  if (walk(object, 'spec.suspend') === true) return 'Paused';
  if (walk(object, 'spec.schedule')) return 'Scheduled';
  if (walk(object, 'status.startTime')) return 'Running';
  if (!Number.isNaN(wanted)) return wanted > 0 && ready >= wanted ? 'Ready' : 'NotReady';
  return holds('Ready') ? 'Ready' : conditions.some(({ type }) => type === 'Ready') ? 'NotReady' : 'Unknown';
}
