import { type Manifest, textAt, walk } from '../../../contract/dot-path.js';
import { MissingRight } from '../../../contract/refusal.js';
import type { Selectable } from '../../../sources/object-store.js';
import { inTurns } from '../../../support/time-slice.js';
import { MAX_MESSAGE_LENGTH, redact } from '../redact.js';
import { type Row, rowOf } from './row.js';
import type { Inspected, Viewer } from './viewer.js';

/** Such an event quotes what a probe or a hook has printed. */
const QUOTES_OUTPUT = /^(?:Unhealthy|ProbeWarning)$|Hook/;
const PROBE = /^\w+ probe \w+/;
const UID = /^[-0-9a-f]{1,64}$/;
const ABOUT = ['apiVersion', 'kind', 'name', 'uid', 'fieldPath'] as const;

export const EVENT_FIELDS = [
  'type',
  'reason',
  ...[...ABOUT, 'namespace'].map((key) => `involvedObject.${key}`),
];

interface Event {
  readonly name: string;
  readonly uid: string | undefined;
  readonly about: Readonly<Record<(typeof ABOUT)[number], string | undefined>>;
  readonly type: string;
  readonly reason: string;
  /** Not redacted yet, since that needs the node of its Pod. */
  readonly message: string;
  readonly host: string | undefined;
  readonly component: string | undefined;
  readonly count: number;
  readonly firstAt: string | undefined;
  readonly lastAt: string | undefined;
}

const EVENTS = { group: '', version: 'v1', resource: 'events' };
const OF_PODS: Selectable<Event> = {
  resource: { ...EVENTS, isOfRuntime: true },
  namespaced: true,
  convert: eventOf,
};
/** For objects that are on another cluster than their Pods. */
const OF_OBJECTS: Selectable<Event> = { ...OF_PODS, resource: EVENTS };

/** Those of the workloads and their Pods or, with `only`, of the one that has that UID. */
export async function eventRows(
  viewer: Viewer,
  workloads: readonly Inspected[],
  only?: string,
): Promise<Row[]> {
  const { lookups, config } = viewer.context;
  const owners = new Map<string | undefined, Inspected[]>();
  const note = (uid: string | undefined, workload: Inspected): boolean => {
    const isWanted = uid !== undefined && (only ?? uid) === uid;
    if (isWanted) owners.set(uid, [...(owners.get(uid) ?? []), workload]);
    return isWanted;
  };
  const [ofPods, ofObjects] = [new Set<string>(), new Set<string>()];
  for (const workload of workloads) {
    const { ref, object, pods } = workload;
    if (ref.kind.namespaced && note(textAt(object, 'metadata.uid'), workload))
      ofObjects.add(workload.namespace);
    for (const { uid, namespace } of pods) if (note(uid, workload)) ofPods.add(namespace);
  }

  const selector = { fields: only && UID.test(only) ? `involvedObject.uid=${only}` : '' };
  const from = config.kubernetes?.runtimeKubeconfig ? OF_OBJECTS : OF_PODS;
  const lists = [
    ...(await viewer.each([...ofPods], (namespace) => lookups.select(OF_PODS, namespace, selector))),
    // The gateway may have no rights in an object's own namespace.
    ...(await viewer.each([...ofObjects], (namespace) =>
      lookups.select(from, namespace, selector).catch(noneIfDenied),
    )),
  ];
  const nodes = new Set(workloads.flatMap(({ pods }) => pods.map(({ node }) => node)));
  const rows: Row[] = [];
  const events = [...new Set(lists.flat())].sort((a, b) => (a.lastAt ?? '').localeCompare(b.lastAt ?? ''));
  for await (const event of inTurns(events)) {
    const [workload, ...others] = owners.get(event.about.uid) ?? [];
    if (!workload) continue;
    let showsMessage = !QUOTES_OUTPUT.test(event.reason);
    for (const each of [workload, ...others]) showsMessage ||= await viewer.mayUse(each, 'log');
    const isNode = (word: string): boolean => word === event.host || nodes.has(word);
    const message = showsMessage ? redact(event.message, isNode) : PROBE.exec(event.message)?.[0];
    rows.push(eventRow(event, workload.namespace, message ?? event.reason));
  }
  return rows;
}

function noneIfDenied(error: unknown): readonly Event[] {
  if (error instanceof MissingRight) return [];
  throw error;
}

function eventRow(event: Event, namespace: string, message: string): Row {
  const { name, uid, about, type, reason, count, component, firstAt, lastAt } = event;
  const involvedObject = { namespace, ...about };
  const object = {
    metadata: { name, namespace, uid, creationTimestamp: firstAt },
    ...{ involvedObject, type, reason, message, count, firstTimestamp: firstAt, lastTimestamp: lastAt },
    source: { component },
  };
  const fields = Object.entries(involvedObject).map(([key, value]) => [`involvedObject.${key}`, value ?? '']);
  const cells = [{ since: lastAt }, type, reason, `${about.kind?.toLowerCase()}/${about.name}`, message];
  return rowOf(object, cells, { type, reason, ...Object.fromEntries(fields) });
}

/** The newer of Kubernetes' two event APIs keeps the times and the count in other fields. */
function eventOf(object: Manifest): Event {
  const text = (...paths: string[]): string | undefined =>
    paths.map((path) => textAt(object, path)).find(Boolean);
  const time = (...paths: string[]): string | undefined =>
    text(...paths, 'eventTime', 'metadata.creationTimestamp')?.replace(/\.\d+/, '');
  return {
    name: text('metadata.name') ?? '',
    uid: text('metadata.uid'),
    about: Object.fromEntries(ABOUT.map((key) => [key, text(`involvedObject.${key}`)])) as Event['about'],
    type: text('type') ?? '',
    reason: text('reason') ?? '',
    message: structuredClone(text('message')?.slice(0, MAX_MESSAGE_LENGTH) ?? ''),
    host: text('source.host'),
    component: text('source.component', 'reportingComponent'),
    count: Number(walk(object, 'series.count') ?? walk(object, 'count') ?? 1),
    firstAt: time('firstTimestamp'),
    lastAt: time('series.lastObservedTime', 'lastTimestamp'),
  };
}
