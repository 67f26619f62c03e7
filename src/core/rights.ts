import { type Config, watchedNamespaces } from '../config/config.js';
import type { Contract } from '../contract/contract.js';
import type { Kind } from '../contract/object-ref.js';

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

export type Place = Pick<Right, 'cluster' | 'group' | 'resource' | 'name' | 'namespaces' | 'chartValue'>;

export const READ = ['get', 'list', 'watch'];
const FOLLOW = ['list', 'watch'];
const RBAC_RESOURCES = ['roles', 'rolebindings', 'clusterroles', 'clusterrolebindings'];

export const need = (verbs: readonly string[], place: Place, purpose: string): Right => ({
  ...place,
  verbs,
  purpose,
});
export const inControl = (group: string, resource: string): Place => ({
  cluster: 'control',
  group,
  resource,
});

/** One gateway in its cluster. */
export interface Install {
  readonly config: Config;
  readonly templates: readonly Contract[];
  /** Absent if they may be any. */
  readonly runtimeNamespaces: readonly string[] | undefined;
}

export function* coreRights(install: Install): Iterable<Right> {
  const { config, runtimeNamespaces } = install;
  for (const place of templatesOf(config)) yield need(['get'], place, 'calls');
  if (config.aggregation) {
    const where = { name: 'extension-apiserver-authentication', namespaces: ['kube-system'] };
    yield need(['get'], { ...inControl('', 'configmaps'), ...where }, 'aggregation');
    yield* forCallersWithNoToken(config, READ, 'aggregation');
  }
  for (const kind of config.kubernetes?.kcp ? [] : config.catalog.kinds.values())
    if (kind.members) yield need(READ, objectsOf(kind, config), 'members');
  if (usesServices(config)) yield* forServices(config, runtimeNamespaces);
  yield* forWatching(install);
}

/** The gateway asks about such a caller's rights, and then reads objects itself, with `verbs`. */
export function* forCallersWithNoToken(
  config: Config,
  verbs: readonly string[],
  purpose: string,
): Iterable<Right> {
  // On kcp these are rights in each tenant's workspace.
  if (config.kubernetes?.kcp) return;
  yield need(['create'], inControl('authorization.k8s.io', 'subjectaccessreviews'), purpose);
  yield need(['get'], inControl('', 'serviceaccounts'), purpose);
  for (const kind of config.catalog.kinds.values())
    if (!kind.members) yield need(verbs, objectsOf(kind, config), purpose);
}

export function templatesOf(config: Config): Place[] {
  return config.catalog.templates ? [objectsOf(config.catalog.templates.kind, config)] : [];
}

export function usesServices({ catalog, kinds }: Config): boolean {
  return catalog.templates !== undefined || kinds.some(({ dataPlane }) => dataPlane);
}

function* forServices(config: Config, namespaces: readonly string[] | undefined): Iterable<Right> {
  const at = (group: string, resource: string): Place => inRuntime(group, resource, namespaces);
  yield need(['get'], at('', 'services'), 'calls');
  const hasTokens = config.kinds.some(({ dataPlane: it }) => it?.tokenSecretName ?? it?.tokenSecretPath);
  if (config.catalog.templates || hasTokens) yield need(['get'], at('', 'secrets'), 'control tokens');
  if (config.kubernetes?.transport === 'apiserver') {
    yield need(
      ['get', 'create', 'update', 'patch', 'delete'],
      at('', 'services/proxy'),
      'transport apiserver',
    );
  } else {
    yield need(['get'], at('', 'pods'), 'transport direct');
    yield need(['list'], at('discovery.k8s.io', 'endpointslices'), 'transport direct');
  }
}

function* forWatching(install: Install): Iterable<Right> {
  const { config } = install;
  const { kubernetes, cacheSeconds, decisionMs, watches } = config;
  if (!kubernetes || !watches) return;
  const namespaces = watchedNamespaces(config) ?? install.runtimeNamespaces;
  const objects = [...config.catalog.kinds.values()].map((kind) => boundObjectsOf(kind, install));
  const places = kubernetes.kcp ? [] : [...templatesOf(config), ...objects];
  if (usesServices(config)) places.push(inRuntime('', 'services', namespaces));
  if (usesServices(config) && kubernetes.transport === 'direct')
    places.push(
      inRuntime('discovery.k8s.io', 'endpointslices', namespaces),
      inRuntime('', 'pods', namespaces),
    );
  for (const place of places) yield need(FOLLOW, place, 'kubernetes.watch');
  if (decisionMs <= cacheSeconds * 1000) return;
  for (const resource of RBAC_RESOURCES) {
    const namespaced = !resource.startsWith('cluster');
    const place = boundObjectsOf({ group: 'rbac.authorization.k8s.io', resource, namespaced }, install);
    yield need(FOLLOW, place, 'decisionSeconds');
  }
}

/** For a right that a binding in each tenant's namespace can give. */
export function boundObjectsOf(
  { group, resource, namespaced }: Pick<Kind, 'group' | 'resource' | 'namespaced'>,
  { config, runtimeNamespaces }: Install,
): Place {
  const bound = config.kubernetes?.runtimeKubeconfig ? undefined : runtimeNamespaces;
  const namespaces = namespaced ? (watchedNamespaces(config) ?? bound) : undefined;
  return { ...inControl(group, resource), namespaces };
}

export function objectsOf({ group, resource, namespaced }: Kind, config: Config): Place {
  return { ...inControl(group, resource), namespaces: namespaced ? watchedNamespaces(config) : undefined };
}

export function inRuntime(group: string, resource: string, namespaces: readonly string[] | undefined): Place {
  return { cluster: 'runtime', group, resource, namespaces };
}
