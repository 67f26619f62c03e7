import { Refusal } from '../../contract/refusal.js';
import { type Endpoint, portEndpoint } from '../../core/confinement/endpoints.js';
import type { Described } from '../../core/decision/checks.js';
import type { Lookups } from '../../core/decision/lookups.js';
import { choosePort, findPods, isReady } from '../../features/pods/index.js';
import type { ObjectStore } from '../../sources/object-store.js';

export interface Dial {
  readonly endpoint: Endpoint;
  readonly namespace: string;
  /** For the operator, who may see addresses. */
  readonly name: string;
}

/** Whether the gateway dials the object's Pods itself. Logs and commands go through the API server. */
export function dialsOwnPods({ contract }: Described): boolean {
  return ['proxy', 'portforward'].some((verb) => contract.pods?.verbs.has(verb));
}

/** The default port of one of the object's ready Pods. Throws a Refusal if it has none. */
export async function ownPodDial(store: ObjectStore, described: Described): Promise<Dial> {
  const select: Lookups['select'] = async (from, namespace, selector = {}) =>
    (await store.select?.(from, namespace, selector))?.items ?? [];
  const pod = (await findPods(described, { lookups: { select } as Lookups })).find(isReady);
  const endpoint = pod && portEndpoint(pod, choosePort(pod, undefined));
  if (!endpoint) throw new Refusal(503, 'confine', 'no ready Pod passes confinement');
  const { namespace, name } = pod;
  return { endpoint, namespace, name: `${endpoint.authority}, of Pod ${namespace}/${name},` };
}
