import type { Kind } from '../../contract/object-ref.js';
import {
  boundObjectsOf,
  type Install,
  inControl,
  inRuntime,
  need,
  objectsOf,
  type Right,
  templatesOf,
  usesServices,
} from '../../core/rights.js';
import { idleOf, suspends } from './policy.js';

export function* idleRights(install: Install): Iterable<Right> {
  const { config, templates, runtimeNamespaces } = install;
  if (!config.canWrite) return;
  let wakes = false;
  for (const kind of config.catalog.kinds.values()) {
    const policies = (kind.contract ? [kind.contract] : templates).flatMap((each) => idleOf(each).idle ?? []);
    if (policies.length > 0) yield* forKind(install, kind, policies.some(suspends));
    wakes ||= policies.some(suspends);
  }
  if (wakes && usesServices(config) && config.kubernetes?.transport === 'apiserver')
    yield need(['list'], inRuntime('discovery.k8s.io', 'endpointslices', runtimeNamespaces), 'waking');
}

function* forKind(install: Install, kind: Kind, isSuspended: boolean): Iterable<Right> {
  const { config } = install;
  const granted = kind.contract ? {} : { chartValue: 'idle.instances.enabled' };
  const objects = { ...boundObjectsOf(kind, install), ...granted };
  yield need(['get', 'patch'], objects, 'idle');
  if (!isSuspended) return;
  yield need(['list', 'watch'], { ...objectsOf(kind, config), ...granted }, 'idle');
  for (const place of kind.contract ? [] : templatesOf(config))
    yield need(['list'], { ...place, ...granted }, 'idle');
  // Kubernetes keeps the Events of cluster-scoped objects in "default".
  const namespaces = kind.namespaced ? objects.namespaces : ['default'];
  yield need(['create'], { ...inControl('', 'events'), namespaces, ...granted }, `idle ${kind.resource}`);
}
