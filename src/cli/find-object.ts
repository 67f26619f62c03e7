import { SluiceError } from '../client/errors.js';
import type { InstanceRef, RestClient } from '../client/rest-client.js';
import { listAt } from '../contract/dot-path.js';
import { Semaphore } from '../support/semaphore.js';
import {
  INSTANCES,
  isDenial,
  isUnavailable,
  kindNamed,
  podKinds,
  readView,
  type ServedKind,
  servedKinds,
} from './kinds.js';

const MAX_PARALLEL_CALLS = 4;
const INSTANCES_API = '/apis/infrastructure.faros.sh/v1alpha1';

interface Probe {
  readonly ref: InstanceRef & { readonly resource: string };
  /** Absent if the caller may get the object. */
  readonly refusal?: SluiceError;
}

/** The object of any kind that has this name. Undefined if the answer about the Instance stands. */
export async function findByName(
  gateway: RestClient,
  name: string,
  chosenNamespace: string | undefined,
): Promise<InstanceRef | undefined> {
  const kinds = await servedKinds(gateway);
  if (kinds.every(({ resource }) => resource === INSTANCES)) return undefined;
  const namespace = await namespaceOf(gateway, chosenNamespace);
  const calls = new Semaphore(MAX_PARALLEL_CALLS);
  const probes = await Promise.all(
    kinds.map((kind) => calls.run(() => probe(gateway, refOf(kind, name, namespace)))),
  );

  const found = probes.filter(({ refusal }) => !refusal).map(({ ref }) => ref);
  if (found.some(({ resource }) => resource === INSTANCES)) return undefined;
  if (found.length > 1) {
    const names = found.map(({ resource }) => `${resource}/${name}`).join(', ');
    throw new Error(`several objects are named "${name}"; choose one: ${names}`);
  }
  if (found[0]) return found[0];
  const namesInstances = await hasInstances(gateway);
  const told = probes.filter(({ ref }) => namesInstances || ref.resource !== INSTANCES);
  throw notFound(name, told.some(({ ref }) => ref.namespace) ? namespace : undefined, told);
}

/** For an address that the gateway does not know: its resource may be in another form, or need a namespace. */
export async function findByResource(
  gateway: RestClient,
  { resource = INSTANCES, name, namespace }: InstanceRef,
): Promise<InstanceRef | undefined> {
  const kinds = await servedKinds(gateway);
  if (kinds.length === 0) return undefined;
  const isPlural = kinds.some((kind) => kind.resource === resource);
  const kind = kindNamed(resource, kinds, isPlural ? [] : await podKinds(gateway));
  return refOf(kind, name, await namespaceOf(gateway, namespace));
}

/** The gateway's discovery, and a denial, look the same on a cluster that has none. Its API server knows, if it is asked. */
async function hasInstances(gateway: RestClient): Promise<boolean> {
  if (await gateway.discovery(INSTANCES_API).catch(() => undefined)) return true;
  const list = await readView(gateway, INSTANCES, '/api/v1/pods?limit=1').catch(() => undefined);
  return listAt(list, 'items').length > 0;
}

async function namespaceOf(gateway: RestClient, chosen: string | undefined): Promise<string> {
  return chosen || (await gateway.defaultNamespace()) || 'default';
}

function refOf({ resource, namespaced }: ServedKind, name: string, namespace: string): Probe['ref'] {
  return { resource, name, namespace: namespaced ? namespace : undefined };
}

/** An outage is thrown, since the kind that it hides may be the one that was meant. */
async function probe(gateway: RestClient, ref: Probe['ref']): Promise<Probe> {
  try {
    await gateway.json(ref, '');
    return { ref };
  } catch (error) {
    if (isUnavailable(error)) return { ref, refusal: error };
    // The object is there, and its contract is at fault.
    if (error instanceof SluiceError && error.step === 'contract') return { ref };
    throw error;
  }
}

function notFound(name: string, namespace: string | undefined, probes: readonly Probe[]): Error {
  const resources = (some: readonly Probe[]): string => some.map(({ ref }) => ref.resource).join(', ');
  const denied = probes.filter(({ refusal }) => refusal && isDenial(refusal));
  const causes = probes.flatMap(({ refusal }) =>
    refusal && !isDenial(refusal) && (refusal.status !== 404 || refusal.message.includes('with the label'))
      ? [refusal.message]
      : [],
  );
  const where = namespace ? ` in namespace "${namespace}"` : '';
  const which = denied.length === probes.length ? 'any of them' : resources(denied);
  const parts = [
    `no object named "${name}" was found${where} among ${resources(probes)}`,
    ...new Set(causes),
    ...(denied.length > 0 ? [`you have no right to get that name in ${which}`] : []),
  ];
  return new Error(parts.join('; '));
}
