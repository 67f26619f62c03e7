import type { V1EndpointSlice, V1Pod, V1Service } from '@kubernetes/client-node';
import { field, isRecord, type Manifest } from './dot-path.js';

// What the checks read of each kind of object. A watch keeps nothing else.

const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';

/** The keys to keep. A list is trimmed entry by entry. */
type Shape = { readonly [key: string]: Shape | true };

/** A shape whose every key is a field of `Value`. */
type ShapeOf<Value> = Value extends readonly (infer Entry)[]
  ? ShapeOf<Entry>
  : { readonly [Key in keyof Value]?: ShapeOf<Extract<Value[Key], object>> | true };

const TEMPLATE: Shape = {
  metadata: { annotations: true },
  spec: { dataPlane: true, instanceCRD: true, development: { idleTimeoutSeconds: true } },
};

const SERVICE = {
  metadata: { labels: true },
  spec: {
    type: true,
    ipFamilies: true,
    ports: { name: true, port: true, protocol: true, appProtocol: true },
  },
} satisfies ShapeOf<V1Service>;

const ENDPOINT_SLICE = {
  metadata: { name: true },
  addressType: true,
  ports: { name: true, port: true },
  endpoints: {
    addresses: true,
    conditions: true,
    targetRef: { kind: true, name: true, namespace: true, uid: true },
  },
} satisfies ShapeOf<V1EndpointSlice>;

const POD = {
  metadata: { uid: true, creationTimestamp: true, deletionTimestamp: true },
  spec: { hostNetwork: true },
  status: { phase: true, podIP: true, podIPs: true, conditions: { type: true, status: true } },
} satisfies ShapeOf<V1Pod>;

export const trimTemplate = (template: Manifest): Manifest => trimObject(pick(template, TEMPLATE));
export const trimService = (service: Manifest): Manifest => pick(service, SERVICE);
export const trimEndpointSlice = (slice: Manifest): Manifest => pick(slice, ENDPOINT_SLICE);
export const trimPod = (pod: Manifest): Manifest => pick(pod, POD);

/** A contract's paths can lead anywhere in an instance, so only Kubernetes' own bookkeeping goes. */
export function trimObject(object: Manifest): Manifest {
  const metadata = without(field(object, 'metadata'), 'managedFields');
  const annotations = metadata.annotations && without(metadata.annotations, LAST_APPLIED);
  // The items of a list can lack these two.
  return { ...without(object, 'apiVersion', 'kind'), metadata: { ...metadata, annotations } };
}

function without(value: unknown, ...keys: string[]): Manifest {
  return Object.fromEntries(
    Object.entries(isRecord(value) ? value : {}).filter(([key]) => !keys.includes(key)),
  );
}

export function pick(object: Manifest, shape: Shape): Manifest {
  return Object.fromEntries(
    Object.entries(shape).map(([key, inner]) => [key, part(field(object, key), inner)]),
  );
}

function part(value: unknown, shape: Shape | true): unknown {
  if (shape === true) return value;
  if (Array.isArray(value)) return value.map((entry) => part(entry, shape));
  return isRecord(value) ? pick(value, shape) : value;
}
