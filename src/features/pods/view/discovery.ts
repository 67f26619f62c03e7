import type { Kind } from '../../../contract/object-ref.js';
import { POD_RESOURCES, READ_VERBS, viewDiscoveryAt } from '../../../protocol/view-discovery.js';
import { readableKinds, type Shown, type View } from './address.js';

/** The kind and the short name of each of Kubernetes' own workloads. */
const NAMES = new Map<string, readonly [kind: string, ...shortNames: string[]]>([
  ['deployments.apps', ['Deployment', 'deploy']],
  ['statefulsets.apps', ['StatefulSet', 'sts']],
  ['daemonsets.apps', ['DaemonSet', 'ds']],
  ['replicasets.apps', ['ReplicaSet', 'rs']],
  ['jobs.batch', ['Job']],
  ['cronjobs.batch', ['CronJob', 'cj']],
]);

const EVENTS = {
  name: 'events',
  singularName: 'event',
  namespaced: true,
  kind: 'Event',
  verbs: READ_VERBS,
  shortNames: ['ev'],
};

export function typeOf(shown: Shown): { readonly apiVersion: string; readonly kind: string } {
  if (typeof shown === 'string') return { apiVersion: 'v1', kind: shown === 'pods' ? 'Pod' : 'Event' };
  return { apiVersion: `${shown.group}/${shown.version}`, kind: namesOf(shown)[0] };
}

function namesOf({ group, resource, kind }: Kind): readonly [kind: string, ...shortNames: string[]] {
  const singular = resource.replace(/ies$/, 'y').replace(/(?<=x|ss|sh|ch)es$|s$/, '');
  return (
    NAMES.get(`${resource}.${group}`) ?? [kind ?? singular.replace(/^./, (first) => first.toUpperCase())]
  );
}

/** The document at a path below the view's root, if that is one of discovery. */
export function discoveryAt(wholePath: string, view: View): string | undefined {
  const path = wholePath.replace(/\/$/, '');
  const kinds = readableKinds(view);
  const groups = [...new Set(kinds.map(({ group }) => group))].map((name) => groupOf(name, kinds));
  if (path === '/apis') return JSON.stringify({ kind: 'APIGroupList', apiVersion: 'v1', groups });
  const group = groups.find(({ name }) => path === `/apis/${name}`);
  if (group) return JSON.stringify({ kind: 'APIGroup', apiVersion: 'v1', ...group });
  if (path === '/api/v1') return resourceList('v1', [...POD_RESOURCES, EVENTS]);
  const inVersion = kinds.filter((kind) => path === `/apis/${typeOf(kind).apiVersion}`);
  if (inVersion.length === 0) return viewDiscoveryAt(path);
  return resourceList(path.slice('/apis/'.length), inVersion.map(resourceOf));
}

function groupOf(
  name: string,
  kinds: readonly Kind[],
): { name: string; versions: object[]; preferredVersion: unknown } {
  const names = new Set(kinds.filter(({ group }) => group === name).map(({ version }) => version));
  const versions = [...names].map((version) => ({ groupVersion: `${name}/${version}`, version }));
  return { name, versions, preferredVersion: versions[0] };
}

function resourceOf(of: Kind): object {
  const [kind, ...shortNames] = namesOf(of);
  const { resource: name, namespaced } = of;
  return {
    name,
    singularName: kind.toLowerCase(),
    namespaced,
    kind,
    verbs: READ_VERBS,
    shortNames,
    categories: ['all'],
  };
}

function resourceList(groupVersion: string, resources: readonly object[]): string {
  return JSON.stringify({ kind: 'APIResourceList', apiVersion: 'v1', groupVersion, resources });
}
