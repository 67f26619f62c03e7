import type { Config } from '../../config/load.js';
import type { Contract } from '../../contract/contract.js';
import type { IdlePolicy } from '../../contract/idle-policy.js';
import { FAROS_GROUP, type Kind } from '../../contract/object-ref.js';

/** Some verbs on one resource, which the gateway's own credential must have. */
export interface Right {
  readonly cluster: 'control' | 'runtime';
  readonly group: string;
  /** With its subresource, if it has one. */
  readonly resource: string;
  readonly name?: string;
  readonly verbs: readonly string[];
  /** Absent for the whole cluster. */
  readonly namespaces?: readonly string[] | undefined;
  /** What needs it. */
  readonly purpose: string;
  /** The chart's value that grants it, where that does not follow from the settings. */
  readonly chartValue?: string;
}

type Place = Pick<Right, 'cluster' | 'group' | 'resource' | 'name' | 'namespaces' | 'chartValue'>;

const READ = ['get', 'list', 'watch'];
const FOLLOW = ['list', 'watch'];
const RBAC_RESOURCES = ['roles', 'rolebindings', 'clusterroles', 'clusterrolebindings'];

const need = (verbs: readonly string[], place: Place, purpose: string): Right => ({
  ...place,
  verbs,
  purpose,
});
const inControl = (group: string, resource: string): Place => ({ cluster: 'control', group, resource });
const TEMPLATES = inControl(FAROS_GROUP, 'templates');

/** Every right that these settings and Templates need. `runtimeNamespaces` is absent if they may be any. */
export function* neededRights(
  config: Config,
  templates: readonly Contract[],
  runtimeNamespaces: readonly string[] | undefined,
): Iterable<Right> {
  yield need(['get'], TEMPLATES, 'calls');
  yield* forCallers(config);
  yield* forWorkloads(config, templates, runtimeNamespaces);
  yield* forWatching(config);
  if (!config.canSuspend) return;
  for (const kind of config.catalog.kinds.values()) {
    const policies = (kind.contract ? [kind.contract] : templates).flatMap(({ idle }) => idle ?? []);
    if (policies.length > 0) yield* forIdle(config, kind, policies.some(suspends));
  }
}

/** Where the gateway has no token of the caller's to read with. */
function* forCallers(config: Config): Iterable<Right> {
  const { aggregation, previews } = config;
  const purpose = aggregation ? 'aggregation' : 'previews';
  if (aggregation) {
    const where = { name: 'extension-apiserver-authentication', namespaces: ['kube-system'] };
    yield need(['get'], { ...inControl('', 'configmaps'), ...where }, purpose);
  }
  // On kcp these are rights in each tenant's workspace.
  if (config.kubernetes?.kcp) return;
  if (aggregation || previews) {
    yield need(['create'], inControl('authorization.k8s.io', 'subjectaccessreviews'), purpose);
    yield need(['get'], inControl('', 'serviceaccounts'), purpose);
  }
  for (const kind of config.catalog.kinds.values()) {
    if (kind.members) yield need(READ, objectsOf(kind, config), 'members');
    else if (aggregation || previews)
      yield need(aggregation ? READ : ['get'], objectsOf(kind, config), purpose);
  }
}

function* forWorkloads(
  config: Config,
  templates: readonly Contract[],
  namespaces: readonly string[] | undefined,
): Iterable<Right> {
  const at = (group: string, resource: string): Place => inRuntime(group, resource, namespaces);
  const contracts = [
    ...templates,
    ...[...config.catalog.kinds.values()].flatMap(({ contract }) => contract ?? []),
  ];
  yield need(['get'], at('', 'services'), 'calls');
  yield need(['get'], at('', 'secrets'), 'control tokens');
  if (config.kubernetes?.transport === 'apiserver') {
    yield need(
      ['get', 'create', 'update', 'patch', 'delete'],
      at('', 'services/proxy'),
      'transport apiserver',
    );
    if (config.canSuspend && contracts.some(({ idle }) => idle && suspends(idle)))
      yield need(['list'], at('discovery.k8s.io', 'endpointslices'), 'waking');
  } else {
    yield need(['get'], at('', 'pods'), 'transport direct');
    yield need(['list'], at('discovery.k8s.io', 'endpointslices'), 'transport direct');
  }
  const marked = new Map(
    templates.flatMap(({ runtimeResource: it, owner }) =>
      it ? [[`${it.resource}.${it.group}`, { ...it, owner }]] : [],
    ),
  );
  for (const { group, resource, owner } of marked.values())
    yield need(
      ['patch'],
      { ...at(group, resource), chartValue: 'rbac.activityResources' },
      `the activity of ${owner}`,
    );
}

function* forWatching(config: Config): Iterable<Right> {
  const { kubernetes, cacheSeconds, decisionMs, watches } = config;
  if (!kubernetes || !watches) return;
  const namespaces = watchedNamespaces(config);
  const objects = [...config.catalog.kinds.values()].map((kind) => objectsOf(kind, config));
  const places = [...(kubernetes.kcp ? [] : [TEMPLATES, ...objects]), inRuntime('', 'services', namespaces)];
  if (kubernetes.transport === 'direct')
    places.push(
      inRuntime('discovery.k8s.io', 'endpointslices', namespaces),
      inRuntime('', 'pods', namespaces),
    );
  for (const place of places) yield need(FOLLOW, place, 'kubernetes.watch');
  if (decisionMs <= cacheSeconds * 1000) return;
  for (const resource of RBAC_RESOURCES) {
    const place = inControl('rbac.authorization.k8s.io', resource);
    yield need(FOLLOW, resource.startsWith('cluster') ? place : { ...place, namespaces }, 'decisionSeconds');
  }
}

function* forIdle(config: Config, kind: Kind, isSuspended: boolean): Iterable<Right> {
  const granted = kind.contract ? {} : { chartValue: 'idle.instances.enabled' };
  const objects = { ...objectsOf(kind, config), ...granted };
  yield need([...(isSuspended ? READ : ['get']), 'patch'], objects, 'idle');
  if (!isSuspended) return;
  if (!kind.contract) yield need(['list'], { ...TEMPLATES, ...granted }, 'idle');
  // Kubernetes keeps the Events of cluster-scoped objects in "default".
  const namespaces = kind.namespaced ? objects.namespaces : ['default'];
  yield need(['create'], { ...inControl('', 'events'), namespaces, ...granted }, `idle ${kind.resource}`);
}

function objectsOf({ group, resource, namespaced }: Kind, config: Config): Place {
  return { ...inControl(group, resource), namespaces: namespaced ? watchedNamespaces(config) : undefined };
}

function inRuntime(group: string, resource: string, namespaces: readonly string[] | undefined): Place {
  return { cluster: 'runtime', group, resource, namespaces };
}

export function watchedNamespaces({ kubernetes }: Config): readonly string[] | undefined {
  return kubernetes?.namespaces?.length ? kubernetes.namespaces : undefined;
}

function suspends({ fields }: IdlePolicy): boolean {
  return fields.length > 0;
}
