import { isFromApiServer, SluiceError } from '../client/errors.js';
import type { CallOptions, RestClient } from '../client/rest-client.js';
import type { WaitOptions } from '../client/wake-waits.js';
import { field, listAt, textAt } from '../contract/dot-path.js';
import { ALL_KINDS } from '../protocol/pod-view.js';

export const INSTANCES = 'instances';

/** What kubectl takes for Kubernetes' own workloads. These need no gateway to ask. */
const KNOWN_NAMES: readonly (readonly [RegExp, string])[] = [
  [/^instance$/, INSTANCES],
  [/^(?:deploy|deployments?)(?:(?:\.v1)?\.apps)?$/, 'deployments'],
  [/^(?:sts|statefulsets?)(?:(?:\.v1)?\.apps)?$/, 'statefulsets'],
  [/^(?:ds|daemonsets?)(?:(?:\.v1)?\.apps)?$/, 'daemonsets'],
  [/^(?:rs|replicasets?)(?:(?:\.v1)?\.apps)?$/, 'replicasets'],
  [/^jobs?(?:(?:\.v1)?\.batch)?$/, 'jobs'],
  [/^(?:cj|cronjobs?)(?:(?:\.v1)?\.batch)?$/, 'cronjobs'],
];

export interface ServedKind {
  readonly resource: string;
  readonly namespaced: boolean;
}

/** A kind with `pods`, as the view of all of them has it. */
export interface PodKind extends ServedKind {
  readonly groupVersion: string;
  /** What else kubectl would take for it. */
  readonly names: readonly string[];
}

/** As with kubectl, a resource may be in any case. */
export function resourceNamed(typed = INSTANCES): string {
  const name = typed.toLowerCase();
  return KNOWN_NAMES.find(([pattern]) => pattern.test(name))?.[1] ?? name;
}

/** Instances come first, and are listed even on a cluster that has none. An older gateway lists nothing. */
export async function servedKinds(gateway: RestClient): Promise<ServedKind[]> {
  const kinds = new Map<string, ServedKind>();
  for (const each of listAt(await gateway.discovery().catch(unlessUnserved), 'resources')) {
    const [resource = ''] = (textAt(each, 'name') ?? '').split('/');
    kinds.set(resource, { resource, namespaced: field(each, 'namespaced') === true });
  }
  return [...kinds.values()].sort(
    (a, b) => Number(b.resource === INSTANCES) - Number(a.resource === INSTANCES),
  );
}

export function readView(
  gateway: RestClient,
  view: string,
  path: string,
  options?: CallOptions & WaitOptions,
): Promise<unknown> {
  return gateway.json({ resource: 'podviews', name: view }, `proxy${path}`, options);
}

/** The API groups of the kinds with `pods`, each with its versions. */
export async function podGroups(gateway: RestClient, options?: WaitOptions): Promise<readonly unknown[]> {
  return listAt(await readView(gateway, ALL_KINDS, '/apis', options).catch(unlessUnserved), 'groups');
}

export async function podKinds(gateway: RestClient): Promise<PodKind[]> {
  const kinds: PodKind[] = [];
  for (const version of (await podGroups(gateway)).flatMap((group) => listAt(group, 'versions'))) {
    const groupVersion = textAt(version, 'groupVersion') ?? '';
    const [group] = groupVersion.split('/');
    for (const each of listAt(await readView(gateway, ALL_KINDS, `/apis/${groupVersion}`), 'resources')) {
      const resource = textAt(each, 'name') ?? '';
      const forms = [resource, textAt(each, 'singularName') || resource, ...listAt(each, 'shortNames')];
      const names = forms.flatMap((form) => [`${form}`, `${form}.${group}`]);
      kinds.push({ resource, namespaced: field(each, 'namespaced') === true, groupVersion, names });
    }
  }
  return kinds;
}

/** The kind that a plural, a singular or a short name stands for. */
export function kindNamed(
  name: string,
  kinds: readonly ServedKind[],
  withPods: readonly PodKind[],
): ServedKind {
  const plurals = [`${name}s`, `${name}es`, name.replace(/y$/, 'ies')];
  const wanted = [name, withPods.find(({ names }) => names.includes(name))?.resource, ...plurals];
  const [found] = wanted.flatMap((each) => kinds.filter(({ resource }) => resource === each));
  if (found) return found;
  const others = kinds.filter(({ resource }) => resource !== INSTANCES || kinds.length === 1);
  throw new Error(`no such resource as "${name}"; try ${others.map(({ resource }) => resource).join(', ')}`);
}

/** Whether a call was refused because its caller can have no such objects. An outage leaves that open, and is not. */
export function isUnavailable(error: unknown): error is SluiceError {
  if (!(error instanceof SluiceError) || !(error.step === 'authorize' || isFromApiServer(error)))
    return false;
  if (error.status !== 503) return error.status === 403 || error.status === 404;
  return /^the gateway itself lacks a right|^the Kubernetes API server does not serve/.test(error.message);
}

/** Whether it is RBAC's refusal, in the API server's words or the gateway's. */
export function isDenial({ status, message }: SluiceError): boolean {
  return status === 403 && / cannot (?:get|list) /.test(message);
}

function unlessUnserved(error: unknown): undefined {
  if (error instanceof SluiceError && (error.status === 404 || error.status === 403)) return undefined;
  throw error;
}
