import { isIP, isIPv6 } from 'node:net';
import type { ConnectionOptions } from 'node:tls';
import { urlToHttpOptions } from 'node:url';
import { type ApiServerAccess, basePath, withoutClientCertificate } from '../../contract/api-access.js';
import { sha256 } from '../../contract/caller.js';
import { field, listAt, type Manifest, textAt, walk } from '../../contract/dot-path.js';
import { isObjectName, isPort } from '../../contract/names.js';
import type { ServicePort } from './confine.js';
import type { ConfinedPod } from './pods.js';
import type { Target } from './resolve.js';

/** Each endpoint costs a Pod lookup, and tenants may be able to write EndpointSlices. */
const MAX_ENDPOINTS = 64;

declare const confined: unique symbol;

/** An address that has passed confinement. Only this file makes one, and the relay dials nothing else. */
export type Endpoint = Dialable & { readonly [confined]: true };

interface Dialable {
  /** A workload itself, one through the API server's `services/proxy`, a Pod's subresource there, or the API server. */
  readonly type: 'direct' | 'serviceProxy' | 'kubelet' | 'controlPlane';
  /** Connections are shared only between endpoints with the same key. */
  readonly key: string;
  readonly origin: string;
  readonly authority: string;
  readonly host: string;
  readonly port: number;
  readonly tls: ConnectionOptions | undefined;
  /** The kubeconfig's `proxy-url`. A Pod never has one. */
  readonly proxy?: URL | undefined;
  /** What goes before the verb's upstream path. */
  readonly basePath: string;
  /** Header names and values for the API server, if it is one. */
  readonly credentials: readonly string[];
  /** For one Pod. The id is the same on every port of a Pod, and tells nothing of it. */
  readonly replica?: { readonly id: string; readonly createdAt: string };
}

/** In order of preference. `terminating` is still serving; one that is not is never used. */
export const ENDPOINT_STATES = ['ready', 'terminating', 'unready'] as const;
export type EndpointState = (typeof ENDPOINT_STATES)[number];

/** An address as an EndpointSlice claims it. */
export interface Candidate {
  readonly host: string;
  readonly port: number;
  readonly state: EndpointState;
  /** The Pod that `targetRef` names, if it names one in the runtime namespace. */
  readonly pod: { readonly name: string; readonly uid: string | undefined } | undefined;
  /** The name of the EndpointSlice. */
  readonly slice: string | undefined;
}

export function candidatesOf(target: Target, port: ServicePort, slices: readonly Manifest[]): Candidate[] {
  // A Pod is listed twice on a dual-stack Service, and while it moves between slices.
  const candidates = new Map<string, Candidate>();
  const isPrimary = (slice: Manifest): number => Number(field(slice, 'addressType') === port.family);
  for (const slice of slices.toSorted((a, b) => isPrimary(b) - isPrimary(a))) {
    const slicePort = listAt(slice, 'ports').find((entry) => (field(entry, 'name') ?? '') === port.name);
    const number = port.isUnlisted ? port.number : field(slicePort, 'port');
    // The API server does not check the range of a slice's port.
    if (!isPort(number)) continue;
    for (const endpoint of listAt(slice, 'endpoints')) {
      const [host] = listAt(endpoint, 'addresses');
      const state = stateOf(field(endpoint, 'conditions'));
      if (!isHost(host) || !state) continue;
      const pod = podOf(field(endpoint, 'targetRef'), target.namespace);
      const key = `${state} ${pod ? `${pod.name}/${pod.uid}` : host}:${number}`;
      if (!candidates.has(key))
        candidates.set(key, { host, port: number, state, pod, slice: textAt(slice, 'metadata.name') });
    }
  }
  const rank = ({ state }: Candidate): number => ENDPOINT_STATES.indexOf(state);
  return [...candidates.values()].sort((a, b) => rank(a) - rank(b)).slice(0, MAX_ENDPOINTS);
}

function stateOf(conditions: unknown): EndpointState | undefined {
  const isReady = field(conditions, 'ready') !== false;
  if (field(conditions, 'terminating') !== true) return isReady ? 'ready' : 'unready';
  return (field(conditions, 'serving') ?? isReady) === true ? 'terminating' : undefined;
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
  const live = phase !== 'Succeeded' && phase !== 'Failed' && !hasShutDown(candidate, pod);
  const ownsAddress = isIP(candidate.host) !== 0 && addresses.includes(candidate.host);
  if (!samePod || !live || !ownsAddress || walk(pod, 'spec.hostNetwork')) return undefined;
  // IPs are reused, so a kept-alive connection belongs to the Pod and not to its address.
  return direct(candidate, uid, uid, textAt(pod, 'metadata.creationTimestamp'));
}

/** A finalizer can keep a deleted Pod after its address has gone to another, so both must say that it still serves. */
function hasShutDown({ state }: Candidate, pod: Manifest | undefined): boolean {
  if (!walk(pod, 'metadata.deletionTimestamp')) return false;
  const ready = listAt(pod, 'status.conditions').find((condition) => field(condition, 'type') === 'Ready');
  return state !== 'terminating' || field(ready, 'status') === 'False';
}

/** For endpoints that the operator wrote into files, where there is no Pod to ask. */
export function operatorEndpoint(candidate: Candidate, namespace: string): Endpoint {
  const name = `${candidate.pod?.name ?? candidate.slice} ${candidate.host}`;
  // Files have no times, so the first by name counts as the oldest.
  return direct(candidate, `files/${namespace}`, `${namespace}/${name}`, name);
}

/** Undefined if the Pod has no address to dial. */
export function portEndpoint({ address, uid, createdAt }: ConfinedPod, port: number): Endpoint | undefined {
  return address && isIP(address) ? direct({ host: address, port }, uid, uid, createdAt) : undefined;
}

/** What the Pod's kubelet serves for it. The API server goes by its name alone. */
export function kubeletEndpoint(
  { namespace, name, id, createdAt }: ConfinedPod,
  subresource: 'log' | 'exec' | 'portforward',
  access: ApiServerAccess,
): Endpoint {
  const path = `${basePath(access.url)}/api/v1/namespaces/${namespace}/pods/${name}/${subresource}`;
  return { replica: { id, createdAt }, ...apiServer('kubelet', namespace, access, path) };
}

function direct(
  { host, port }: Pick<Candidate, 'host' | 'port'>,
  owner: string,
  identity: string,
  createdAt = '',
): Endpoint {
  const origin = `http://${isIPv6(host) ? `[${host}]` : host}:${port}`;
  const endpoint: Dialable = {
    type: 'direct',
    key: `${owner} ${origin}`,
    origin,
    authority: new URL(origin).host,
    host,
    port,
    tls: undefined,
    basePath: '',
    credentials: [],
    replica: { id: replicaIdOf(identity), createdAt },
  };
  return endpoint as Endpoint;
}

/** `identity` is a Pod's UID. */
export function replicaIdOf(identity: string): string {
  return sha256(identity).slice(0, 10);
}

/** The same Pod, called by another name in `Host`. */
export function withAuthority(endpoint: Endpoint, authority: string): Endpoint {
  return endpoint.type === 'direct' ? { ...endpoint, authority } : endpoint;
}

/** The Service through `services/proxy`, where Kubernetes picks and checks the Pod. */
export function proxyEndpoint(target: Target, port: ServicePort, access: ApiServerAccess): Endpoint {
  const service = `/api/v1/namespaces/${target.namespace}/services/${target.service}:${port.name || port.number}`;
  return apiServer('serviceProxy', target.namespace, access, `${basePath(access.url)}${service}/proxy`);
}

/** The API server as the holder of `token` would call it, with nothing of the gateway's credential. */
export function controlPlaneEndpoint(
  access: ApiServerAccess,
  workspace: string | undefined,
  token: string,
): Endpoint {
  const asCaller = {
    ...access,
    tls: withoutClientCertificate(access.tls),
    headers: { Authorization: `Bearer ${token}` },
  };
  return apiServer('controlPlane', sha256(token), asCaller, basePath(access.url, workspace));
}

/** `owner` keeps one tenant's connections from another's, even to the same server. */
function apiServer(
  type: Dialable['type'],
  owner: string,
  { url, key, tls, proxy, headers }: ApiServerAccess,
  path: string,
): Endpoint {
  const isSecure = url.protocol === 'https:';
  const endpoint: Dialable = {
    type,
    key: `${type} ${owner} ${key}`,
    origin: url.origin,
    authority: url.host,
    host: urlToHttpOptions(url).hostname ?? '',
    port: Number(url.port || (isSecure ? 443 : 80)),
    tls: isSecure ? tls : undefined,
    proxy,
    basePath: path,
    credentials: Object.entries(headers).flatMap(([name, values]) =>
      [values].flat().flatMap((value) => [name, value]),
    ),
  };
  return endpoint as Endpoint;
}
