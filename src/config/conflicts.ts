import type { KindSettings } from './kinds.js';
import type { Settings } from './schema.js';

const NEEDS_WORKSPACE = 'runtimeNamespace: must hold {workspace} when kubernetes.kcp is true';

/** Settings that are each valid but cannot stand together, as `key: fix`. */
export function conflictsIn(settings: Settings): string[] {
  return [
    ...ownConflicts(settings),
    ...settings.kinds.flatMap((kind, index) =>
      [...kindConflicts(kind, settings)].map((problem) => `kinds[${index}].${problem}`),
    ),
  ];
}

function* ownConflicts({
  kubernetes,
  files,
  listen,
  aggregation,
  frontDoor,
  runtimeNamespace,
}: Settings): Iterable<string> {
  if (kubernetes && files) yield 'files: cannot be used with kubernetes; remove one of the two';
  if (kubernetes?.kcp && !runtimeNamespace.includes('{workspace}')) yield NEEDS_WORKSPACE;
  if (aggregation && !listen.tls)
    yield 'aggregation: needs TLS; set listen.tls.certFile and listen.tls.keyFile';
  if (aggregation && kubernetes?.kcp) yield 'aggregation: kcp has none; use frontDoor';
  if (aggregation && files) yield 'aggregation: needs a cluster; remove it, or files';
  if (frontDoor && files) yield 'frontDoor: needs a cluster; remove it, or files';
}

function* kindConflicts(kind: KindSettings, settings: Settings): Iterable<string> {
  const { resource, dataPlane, members, runtimeNamespace = settings.runtimeNamespace } = kind;
  const isFirst = settings.kinds.find((other) => other.resource === resource) === kind;
  if (!isFirst || resource === 'instances' || resource === 'namespaces') {
    yield `resource: "${resource}" is taken; an address has no group, so each resource needs its own name`;
  }
  if (settings.kubernetes?.kcp && !runtimeNamespace.includes('{workspace}')) yield NEEDS_WORKSPACE;
  if (members && kind.namespaced) yield 'members: is for a cluster-scoped resource; remove it, or namespaced';
  if (members && ![runtimeNamespace, ...Object.values(kind.serviceLabels)].join().includes('{namespace}')) {
    yield 'runtimeNamespace: must hold {namespace}, or every member would reach the same Services';
  }

  if (kind.namespaced && kind.runtimeNamespace === undefined && !runtimeNamespace.includes('{namespace}')) {
    yield 'runtimeNamespace: is required, since the top-level one lacks {namespace} and would put all namespaces together';
  }

  const upgrading = (endpoints: KindSettings['dataPlane']['endpoints'], prefix = ''): string[] =>
    Object.entries(endpoints ?? {}).flatMap(([verb, { upgrade }]) => (upgrade ? [prefix + verb] : []));
  const components = Object.entries(dataPlane.components ?? {});
  const tunnels = [
    ...upgrading(dataPlane.endpoints),
    ...components.flatMap(([name, it]) => upgrading(it.endpoints, `${name}/`)),
  ];
  for (const verb of kind.tcpVerbs) {
    if (!tunnels.includes(verb)) yield `tcpVerbs: "${verb}" must be an endpoint with "upgrade: true"`;
  }
  for (const [name, { exec, endpoints }] of components) {
    if (exec && !(dataPlane.tokenSecretPath && endpoints.sync)) {
      yield `dataPlane.components.${name}.exec: needs a tokenSecretPath and a "sync" endpoint; add them`;
    }
  }
}
