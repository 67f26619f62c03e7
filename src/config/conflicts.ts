import { missingPlaceholder } from '../contract/pods.js';
import type { ConfigPart } from './config.js';
import type { KindSettings } from './kinds.js';
import type { Settings } from './schema.js';

/** A watch lasts a second at least, and two renewals must fit in `cacheSeconds`, since a busy one may prove nothing. */
export const MIN_WATCH_SECONDS = 3;

const NEEDS_WORKSPACE = 'runtimeNamespace: must hold {workspace} when kubernetes.kcp is true';

/** Settings that are each valid but cannot stand together, as `key: fix`. */
export function conflictsIn(settings: Settings, parts: readonly ConfigPart[]): string[] {
  const builtIn = parts.flatMap((part) => part.builtIn?.(settings).kind.resource ?? []);
  const ofKind = (kind: KindSettings): string[] => [
    ...kindConflicts(kind, settings, ['namespaces', 'all', ...builtIn]),
    ...parts.flatMap((part) => [...(part.kindConflicts?.(kind, settings) ?? [])]),
  ];
  return [
    ...ownConflicts(settings),
    ...parts.flatMap((part) => [...(part.conflicts?.(settings) ?? [])]),
    ...decisionConflicts(settings),
    ...settings.kinds.flatMap((kind, index) => ofKind(kind).map((problem) => `kinds[${index}].${problem}`)),
  ];
}

function* ownConflicts(settings: Settings): Iterable<string> {
  const { kubernetes, files, listen, aggregation, runtimeNamespace } = settings;
  if (kubernetes && files) yield 'files: cannot be used with kubernetes; remove one of the two';
  if (kubernetes?.kcp && !runtimeNamespace.includes('{workspace}')) yield NEEDS_WORKSPACE;
  if (aggregation && !listen.tls)
    yield 'aggregation: needs TLS; set listen.tls.certFile and listen.tls.keyFile';
  if (aggregation && kubernetes?.kcp) yield 'aggregation: kcp has none; use frontDoor';
  if (aggregation && files) yield 'aggregation: needs a cluster; remove it, or files';
}

function* decisionConflicts({ kubernetes, cacheSeconds, decisionSeconds = 0 }: Settings): Iterable<string> {
  if (decisionSeconds <= cacheSeconds) return;
  const problem = 'decisionSeconds: can be more than cacheSeconds only';
  if (kubernetes?.kcp) yield `${problem} where RBAC can be watched, which on kcp it cannot; remove it`;
  else if (!kubernetes?.watch) yield `${problem} with kubernetes.watch; set that, or remove it`;
  else if (cacheSeconds < MIN_WATCH_SECONDS)
    yield `${problem} if that is ${MIN_WATCH_SECONDS} or more; raise it`;
}

function* kindConflicts(kind: KindSettings, settings: Settings, taken: readonly string[]): Iterable<string> {
  const { resource, members, runtimeNamespace = settings.runtimeNamespace } = kind;
  const isFirst = settings.kinds.find((other) => other.resource === resource) === kind;
  if (!isFirst || taken.includes(resource)) {
    yield `resource: "${resource}" is taken; an address has no group, so each resource needs its own name`;
  }
  if (settings.kubernetes?.kcp && !runtimeNamespace.includes('{workspace}')) yield NEEDS_WORKSPACE;
  if (members && kind.namespaced) yield 'members: is for a cluster-scoped resource; remove it, or namespaced';
  const patterns = [runtimeNamespace, ...Object.values(kind.serviceLabels)];
  if (members && kind.dataPlane && !patterns.join().includes('{namespace}')) {
    yield 'runtimeNamespace: must hold {namespace}, or every member would reach the same Services';
  }

  if (kind.namespaced && kind.runtimeNamespace === undefined && !runtimeNamespace.includes('{namespace}')) {
    yield 'runtimeNamespace: is required, since the top-level one lacks {namespace} and would put all namespaces together';
  }
  if (!kind.dataPlane && !kind.pods)
    yield 'dataPlane: is required unless the kind has pods; add one of the two';
  yield* podsConflicts(kind, runtimeNamespace, settings);
  yield* dataPlaneConflicts(kind);
}

function* podsConflicts(kind: KindSettings, runtimeNamespace: string, settings: Settings): Iterable<string> {
  if (!kind.pods) return;
  const { labels } = kind.pods;
  const missing = missingPlaceholder(labels, runtimeNamespace, kind);
  if (missing) yield `pods.labels: must hold ${missing}, or two objects would reach the same Pods`;
  if (settings.files) yield 'pods: needs a cluster; remove it, or files';
  if (settings.kubernetes?.kcp && !labels)
    yield 'pods.labels: is required on kcp, where no object owns a Pod; add it';
}

function* dataPlaneConflicts(kind: KindSettings): Iterable<string> {
  const { dataPlane = {}, tcpVerbs, tokenlessVerbs = [], interactive = [] } = kind;
  const { tokenSecretPath, tokenSecretName } = dataPlane;
  if (tokenSecretPath && tokenSecretName) {
    yield 'dataPlane.tokenSecretName: cannot be used with tokenSecretPath; remove one of the two';
  }

  const components = Object.entries(dataPlane.components ?? {});
  const verbs = new Map([
    ...Object.entries(dataPlane.endpoints ?? {}),
    ...components.flatMap(([name, { endpoints }]) =>
      Object.entries(endpoints).map(([verb, endpoint]) => [`${name}/${verb}`, endpoint] as const),
    ),
  ]);
  for (const verb of tcpVerbs) {
    if (!verbs.get(verb)?.upgrade) yield `tcpVerbs: "${verb}" must be an endpoint with "upgrade: true"`;
  }
  for (const verb of tokenlessVerbs) {
    if (!verbs.has(verb)) yield `tokenlessVerbs: "${verb}" must be one of ${[...verbs.keys()].join(', ')}`;
  }
  for (const name of interactive) {
    if (!dataPlane.components?.[name]?.exec) yield `interactive: "${name}" must be a component with "exec"`;
  }
  for (const [name, { exec, endpoints }] of components) {
    if (exec && !((tokenSecretPath || tokenSecretName) && endpoints.sync)) {
      yield `dataPlane.components.${name}.exec: needs a tokenSecretPath or tokenSecretName, and a "sync" endpoint; add them`;
    }
  }
}
