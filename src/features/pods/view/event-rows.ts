import { type Manifest, textAt, walk } from '../../../contract/dot-path.js';
import { MissingRight } from '../../../contract/refusal.js';
import { inRuntime } from '../find.js';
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

const EVENTS = inRuntime('', 'events', eventOf);

/** Those of the workloads and their Pods or, with `only`, of the one that has that UID. */
export async function eventRows(
  viewer: Viewer,
  workloads: readonly Inspected[],
  only?: string,
): Promise<Row[]> {
  const owners = new Map<string | undefined, Inspected[]>();
  const namespaces = new Set<string>();
  const note = (uid: string | undefined, namespace: string | undefined, workload: Inspected): void => {
    if (!uid || !namespace || (only ?? uid) !== uid) return;
    owners.set(uid, [...(owners.get(uid) ?? []), workload]);
    namespaces.add(namespace);
  };
  for (const workload of workloads) {
    const { ref, object, pods } = workload;
    if (ref.kind.namespaced) note(textAt(object, 'metadata.uid'), ref.namespace, workload);
    for (const { uid, namespace } of pods) note(uid, namespace, workload);
  }

  const fields = only && UID.test(only) ? `involvedObject.uid=${only}` : '';
  const lists = await viewer.each([...namespaces], (namespace) =>
    viewer.context.lookups.select(EVENTS, namespace, { fields }).catch((error: unknown) => {
      // An object's own namespace may not be one where the gateway has rights.
      if (error instanceof MissingRight && !workloads.some(({ pods }) => pods[0]?.namespace === namespace))
        return [];
      throw error;
    }),
  );
  const rows: Row[] = [];
  for (const event of lists.flat()) {
    const [workload, ...others] = owners.get(event.about.uid) ?? [];
    if (!workload) continue;
    let showsMessage = !QUOTES_OUTPUT.test(event.reason);
    for (const each of [workload, ...others]) showsMessage ||= await viewer.mayUse(each, 'log');
    rows.push(eventRow(event, workload, showsMessage));
  }
  const lastAt = ({ cells: [first] }: Row): string => String(Object(first).since);
  return rows.sort((a, b) => lastAt(a).localeCompare(lastAt(b)));
}

function eventRow(event: Event, { namespace, pods }: Inspected, showsMessage: boolean): Row {
  const { name, uid, about, type, reason, count, component, firstAt, lastAt } = event;
  const nodes = [event.host, ...pods.map(({ node }) => node)];
  const message = (showsMessage ? redact(event.message, nodes) : PROBE.exec(event.message)?.[0]) ?? reason;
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
