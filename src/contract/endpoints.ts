import { isIP, isIPv6 } from 'node:net';
import { type ApiServerAccess, basePath } from './api-access.js';
import type { ServicePort } from './confine.js';
import { field, listAt, type Manifest, textAt, walk } from './dot-path.js';
import { isObjectName } from './names.js';
import { Refusal } from './refusal.js';
import type { Target } from './resolve.js';

/** Each endpoint costs a Pod lookup, and tenants may be able to write EndpointSlices. */
const MAX_ENDPOINTS = 64;

declare const confined: unique symbol;

/** An address that has passed confinement. Only this file makes one, and the relay dials nothing else. */
export type Endpoint = Dialable & { readonly [confined]: true };

interface Dialable {
  /** Connections are shared only between endpoints with the same key. */
  readonly key: string;
  readonly origin: string;
  readonly host: string;
  readonly port: number;
  /** What goes before the verb's upstream path. */
  readonly basePath: string;
  readonly apiServer: ApiServerAccess | undefined;
}

/** A ready address as an EndpointSlice claims it. */
export interface Candidate {
  readonly host: string;
  readonly port: number;
  /** The Pod that `targetRef` names, if it names one in the runtime namespace. */
  readonly pod: { readonly name: string; readonly uid: string | undefined } | undefined;
}

export function readyCandidates(target: Target, port: ServicePort, slices: readonly Manifest[]): Candidate[] {
  // A Pod is listed twice on a dual-stack Service, and while it moves between slices.
  const candidates = new Map<string, Candidate>();
  const isPrimary = (slice: Manifest): number => Number(field(slice, 'addressType') === port.family);
  for (const slice of slices.toSorted((a, b) => isPrimary(b) - isPrimary(a))) {
    const slicePort = listAt(slice, 'ports').find((entry) => (field(entry, 'name') ?? '') === port.name);
    const number = field(slicePort, 'port');
    if (!isPort(number)) continue;
    for (const endpoint of listAt(slice, 'endpoints')) {
      const [host] = listAt(endpoint, 'addresses');
      if (!isHost(host) || walk(endpoint, 'conditions.ready') === false) continue;
      const pod = podOf(field(endpoint, 'targetRef'), target.namespace);
      const key = `${pod ? `${pod.name}/${pod.uid}` : host}:${number}`;
      if (!candidates.has(key)) candidates.set(key, { host, port: number, pod });
    }
  }
  return [...candidates.values()].slice(0, MAX_ENDPOINTS);
}

// The API server does not check the range of a slice's port.
function isPort(value: unknown): value is number {
  return typeof value === 'number' && Number.isInteger(value) && value >= 1 && value <= 65_535;
}

function isHost(value: unknown): value is string {
  if (typeof value !== 'string') return false;
  return isIPv6(value)
    ? URL.canParse(`http://[${value}]`)
    : /^[-.\w]+$/.test(value) && URL.canParse(`http://${value}`);
}

function podOf(ref: unknown, namespace: string): Candidate['pod'] {
  const name = field(ref, 'name');
  const inNamespace = (field(ref, 'namespace') ?? namespace) === namespace;
  if (field(ref, 'kind') !== 'Pod' || !inNamespace || !isObjectName(name)) return undefined;
  return { name, uid: textAt(ref, 'uid') };
}

/** The candidate as an endpoint, if `pod`, read from the runtime namespace, bears out its claim. */
export function podEndpoint(candidate: Candidate, pod: Manifest | undefined): Endpoint | undefined {
  const uid = textAt(pod, 'metadata.uid');
  const phase = walk(pod, 'status.phase');
  const addresses = [walk(pod, 'status.podIP'), ...listAt(pod, 'status.podIPs').map((ip) => field(ip, 'ip'))];

  const samePod = uid !== undefined && candidate.pod !== undefined && (candidate.pod.uid ?? uid) === uid;
  const live = phase !== 'Succeeded' && phase !== 'Failed' && !walk(pod, 'metadata.deletionTimestamp');
  const ownsAddress = isIP(candidate.host) !== 0 && addresses.includes(candidate.host);
  if (!samePod || !live || !ownsAddress || walk(pod, 'spec.hostNetwork')) return undefined;
  // IPs are reused, so a kept-alive connection belongs to the Pod and not to its address.
  return direct(candidate, uid);
}

/** For endpoints that the operator wrote into files, where there is no Pod to ask. */
export function operatorEndpoint(candidate: Candidate): Endpoint {
  return direct(candidate, 'files');
}

function direct({ host, port }: Candidate, owner: string): Endpoint {
  const origin = `http://${isIPv6(host) ? `[${host}]` : host}:${port}`;
  const endpoint: Dialable = {
    key: `${owner} ${origin}`,
    origin,
    host,
    port,
    basePath: '',
    apiServer: undefined,
  };
  return endpoint as Endpoint;
}

/** The Service through `services/proxy`, where Kubernetes picks and checks the Pod. */
export function proxyEndpoint(target: Target, port: ServicePort, apiServer: ApiServerAccess): Endpoint {
  const { url, key } = apiServer;
  const service = `/api/v1/namespaces/${target.namespace}/services/${target.service}:${port.name || port.number}`;
  const endpoint: Dialable = {
    key,
    origin: url.origin,
    host: url.hostname,
    port: Number(url.port),
    basePath: `${basePath(url)}${service}/proxy`,
    apiServer,
  };
  return endpoint as Endpoint;
}

export function noRawTcp(): Refusal {
  return new Refusal(
    501,
    'relay',
    'services/proxy carries no raw TCP; this verb needs "kubernetes.transport: direct"',
  );
}
