import { isRecord, jsonIn, textAt } from '../../contract/dot-path.js';
import { checkNotExhausted, messageOf, Outage, Refusal } from '../../contract/refusal.js';
import type { Call } from '../../core/call/call.js';
import type { Core } from '../../core/core.js';
import { fetchWhole } from '../../core/relay/fetch-whole.js';
import { withCredentials } from '../../core/relay/headers.js';
import type { ByteStream } from '../../http/byte-stream.js';
import type { RawHeaders } from '../../http/message.js';
import { Offer } from '../../http/websocket/handshake.js';
import { outageOf } from '../../kube/api-call.js';
import { type Pod, podOf } from './pod.js';
import { redact } from './redact.js';
import type { PodRoute } from './route.js';

// Calls of a Pod's subresources, which the API server passes to its kubelet.

const UPGRADE_TIMEOUT_MS = 30_000;
const MAX_REFUSAL_BYTES = 16 * 1024;

/** The API server's audit log then has the same id as the gateway's record. */
export function headersOf({ id }: Call): RawHeaders {
  return ['User-Agent', 'sluice', 'Audit-ID', id];
}

/** The Pod as it is now, past every cache. The API server goes by name, and another Pod may have taken that. */
export async function confirmPod(call: Call, { instance, pod, route }: PodRoute, core: Core): Promise<Pod> {
  const { caller } = call;
  const read = async (): Promise<unknown> => core.source.store.pod?.(pod.namespace, pod.name);
  const object = caller && (await core.planner.read(caller, instance.ref.workspace, read));
  const now = isRecord(object) ? podOf(object) : undefined;
  call.replica = pod.id;
  if (now?.uid === pod.uid) return now;
  route.invalidate();
  throw gone(pod);
}

/** A WebSocket in one of Kubernetes' channel protocols. `query` has its `?`. It is never tried twice. */
export async function openChannels(
  call: Call,
  target: PodRoute,
  query: string,
  protocol: string,
  { client }: Core,
): Promise<ByteStream> {
  const endpoint = target.route.next();
  const offer = new Offer(protocol);
  const fetched = await fetchWhole(client, endpoint, {
    method: 'GET',
    target: endpoint.basePath + query,
    headers: withCredentials([...offer.headers, ...headersOf(call)], undefined, endpoint),
    upgrade: 'websocket',
    timeoutMs: UPGRADE_TIMEOUT_MS,
    maxAnswerBytes: MAX_REFUSAL_BYTES,
    meter: call,
  });
  if (fetched.type === 'upgrade') {
    if (offer.isAcceptedBy(fetched.headers)) return fetched.stream;
    fetched.stream.destroy();
  }
  if (fetched.type === 'answer') throw refusalOf(target, fetched.status, fetched.body);
  if (fetched.type === 'late') throw new Refusal(504, 'relay', "the Pod's node did not answer in time");
  if (fetched.type !== 'error') throw new Refusal(502, 'relay', 'the API server gave no valid answer');
  checkNotExhausted(fetched.error);
  throw new Outage('relay', `${endpoint.origin}: ${messageOf(fetched.error)}`);
}

/** The API server's words can name the node, its address and the gateway's account. */
export function refusalOf({ pod, route }: PodRoute, status: number, body: Buffer): Refusal {
  const path = route.next().basePath;
  const message = textAt(jsonIn(body.toString()), 'message') ?? body.toString().trim();
  const detail = `${path}: ${status} ${message}`;
  if (status === 401) route.invalidateCredentials();
  else route.invalidate();
  if (status === 403) {
    const resource = `pods/${path.split('/').at(-1)}`;
    const problem = `the API server denies the gateway itself ${resource} in namespace "${pod.namespace}"`;
    return new Outage('relay', detail, `${problem}; its operator must allow that`);
  }
  if (status === 401 || status === 429)
    return outageOf({ step: 'relay', path }, { status, body: { message } });
  if (status === 400 || status === 422)
    return new Refusal(400, 'relay', redact(message, (word) => word === pod.node) ?? '');
  if (status === 404) return gone(pod, detail);
  return new Refusal(502, 'relay', `the node of Pod "${pod.name}" gave no answer`, { detail });
}

function gone({ name }: Pod, detail?: string): Refusal {
  return new Refusal(503, 'confine', `Pod "${name}" or its container is gone; try again`, { detail });
}
