import type { Config } from '../../config/config.js';
import type { Kind } from '../../contract/object-ref.js';
import {
  type Install,
  inControl,
  inRuntime,
  need,
  objectsOf,
  READ,
  type Right,
  templatesOf,
} from '../../core/rights.js';
import { idleOf, suspends } from './policy.js';

export function* idleRights({ config, templates, runtimeNamespaces }: Install): Iterable<Right> {
  if (!config.canWrite) return;
  let wakes = false;
  for (const kind of config.catalog.kinds.values()) {
    const policies = (kind.contract ? [kind.contract] : templates).flatMap((each) => idleOf(each).idle ?? []);
    if (policies.length > 0) yield* forKind(config, kind, policies.some(suspends));
    wakes ||= policies.some(suspends);
  }
  if (wakes && config.kubernetes?.transport === 'apiserver')
    yield need(['list'], inRuntime('discovery.k8s.io', 'endpointslices', runtimeNamespaces), 'waking');
}

function* forKind(config: Config, kind: Kind, isSuspended: boolean): Iterable<Right> {
  const granted = kind.contract ? {} : { chartValue: 'idle.instances.enabled' };
  const objects = { ...objectsOf(kind, config), ...granted };
  yield need([...(isSuspended ? READ : ['get']), 'patch'], objects, 'idle');
  if (!isSuspended) return;
  for (const place of kind.contract ? [] : templatesOf(config))
    yield need(['list'], { ...place, ...granted }, 'idle');
  // Kubernetes keeps the Events of cluster-scoped objects in "default".
  const namespaces = kind.namespaced ? objects.namespaces : ['default'];
  yield need(['create'], { ...inControl('', 'events'), namespaces, ...granted }, `idle ${kind.resource}`);
}
