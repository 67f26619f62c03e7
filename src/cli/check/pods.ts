import type { Config } from '../../config/config.js';
import { allVerbs, type ExecVerb, type ServiceVerb } from '../../contract/contract.js';
import { detailOf, Refusal } from '../../contract/refusal.js';
import { confineService } from '../../core/confinement/confine.js';
import {
  candidatesOf,
  type Endpoint,
  operatorEndpoint,
  podEndpoint,
} from '../../core/confinement/endpoints.js';
import { runtimeNamespaceOf } from '../../core/confinement/resolve.js';
import {
  type CheckedReads,
  type Confined,
  confineVerb,
  type Described,
  transportOf,
} from '../../core/decision/checks.js';
import { directTransport } from '../../core/transport/direct.js';
import { type ConnectFailure, failureOf, tryConnect } from '../../http/client/try-connect.js';
import { CONNECT_TIMEOUT_MS } from '../../http/client.js';
import type { ObjectStore } from '../../sources/object-store.js';
import { type Dial, dialsOwnPods, ownPodDial } from './own-pods.js';
import { reportOn, type Status } from './report.js';
import type { Sample } from './sample.js';

const MAX_WORKLOADS = 5;
const MAX_VERBS = 32;
/** For finding workloads among many that are suspended. */
const SEARCH_MS = 20_000;

const { ok, warn, fail, skip } = reportOn('pod');

/** Connects to each port of a few workloads, and sends nothing. */
export async function checkPods(config: Config, store: ObjectStore, sample: Sample): Promise<void> {
  if (!transportOf(config).isDirect) {
    skip('not tried: with transport apiserver, it is the API server that dials Pods');
    return;
  }
  const { dials, obstacle } = await findDials(store, sample.objects);
  if (dials.length === 0) {
    const cause = obstacle ?? sample.obstacle ?? 'no object with a workload was found';
    skip(`not tried, so it is not known whether a Pod can be reached: ${cause}`);
    return;
  }
  const failures = await Promise.all(
    dials.map(({ endpoint }) => tryConnect(endpoint).then(() => undefined, failureOf)),
  );
  for (const [index, { name }] of dials.entries())
    reportDial(name, failures[index], failures.includes(undefined));
}

function reportDial(name: string, failure: ConnectFailure | undefined, hasAnyAccepted: boolean): Status {
  if (!failure) return ok(`${name} accepts a connection`);
  if (failure === 'dropped')
    return fail(
      `${name} does not answer in ${CONNECT_TIMEOUT_MS / 1000} s, so packets are being dropped`,
      'let the gateway reach that port in the NetworkPolicies of both namespaces, and in any firewall',
    );
  if (failure === 'unreachable')
    return fail(
      `${name} has no route from here`,
      'run the gateway in that network, or set kubernetes.transport to apiserver',
    );
  // If another accepts, the fault is more likely one tenant's than the install's.
  return (hasAnyAccepted ? warn : fail)(
    `${name} refuses the connection`,
    'have its program listen on that port and address. Some network plugins also refuse what a NetworkPolicy denies',
  );
}

async function findDials(
  store: ObjectStore,
  objects: readonly Described[],
): Promise<{ dials: Dial[]; obstacle: string | undefined }> {
  const lookups: CheckedReads = {
    contract: () => Promise.reject(new Error('the sample has each contract')),
    servicePort: async (target) =>
      confineService(target, await store.service(target.namespace, target.service)),
    // Nothing is sent, so no Secret is read.
    token: async () => undefined,
  };
  const dials = new Map<string, Dial>();
  const namespaces = new Set<string>();
  const deadline = performance.now() + SEARCH_MS;
  let obstacle: string | undefined;
  for (const described of objects) {
    const { ref, contract } = described;
    // NetworkPolicies differ by namespace, so another one tells more than a second workload in this one.
    const done = new Set(namespaces);
    const throughService = async (verb: ServiceVerb | ExecVerb): Promise<Dial> => {
      const confined = await confineVerb(described, verb, { transport: directTransport, lookups });
      const { namespace, service } = confined.target;
      const endpoint = await readyEndpoint(store, confined);
      return { endpoint, namespace, name: `${endpoint.authority}, behind Service ${namespace}/${service},` };
    };
    const ways = allVerbs(contract)
      .slice(0, MAX_VERBS)
      .flatMap(([, verb]) => (verb.type === 'status' || verb.isOfPods ? [] : () => throughService(verb)));
    if (dialsOwnPods(described)) ways.push(() => ownPodDial(store, described));
    for (const find of ways) {
      if (done.size >= MAX_WORKLOADS || performance.now() > deadline) break;
      try {
        if (done.has(runtimeNamespaceOf(ref))) break;
        const dial = await find();
        if (!dials.has(dial.endpoint.key)) dials.set(dial.endpoint.key, dial);
        namespaces.add(dial.namespace);
      } catch (error) {
        if (!(error instanceof Refusal)) throw error;
        obstacle ??= `for ${ref.kind.resource} "${ref.name}", ${detailOf(error)}`;
      }
    }
  }
  return { dials: [...dials.values()], obstacle };
}

async function readyEndpoint(store: ObjectStore, { target, port }: Confined): Promise<Endpoint> {
  const { namespace, service } = target;
  for (const candidate of candidatesOf(target, port, await store.endpointSlices(namespace, service))) {
    if (candidate.state !== 'ready') continue;
    if (!store.pod) return operatorEndpoint(candidate, namespace);
    const pod = candidate.pod && (await store.pod(namespace, candidate.pod.name));
    const endpoint = podEndpoint(candidate, pod);
    if (endpoint) return endpoint;
  }
  throw new Refusal(503, 'confine', `Service "${service}" has no ready endpoint that passes confinement`);
}
