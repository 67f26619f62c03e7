import { ENDPOINT_STATES, type Endpoint, type EndpointState } from '../confinement/endpoints.js';
import { checkOneReplica, noSuchReplica, OLDEST, oldestFirst } from '../confinement/replicas.js';
import type { Target } from '../confinement/resolve.js';
import {
  type Destination,
  noEndpoint,
  type PodChoice,
  type Transport,
  type WorkloadReads,
} from './transport.js';

/** Straight to the Pods. */
export const directTransport: Transport = {
  isDirect: true,
  requireDirect() {},
  async choose(to, choice, reads) {
    const found = await findEndpoints(to, choice, reads);
    if (!choice.replica) return { endpoints: found };
    const count = choice.replica === OLDEST ? await countReplicas(to, reads) : 0;
    return { endpoints: oldestFirst(found).slice(0, 1), otherReplicas: Math.max(found.length, count) - 1 };
  },
};

/** Those that are not ready count too: someone who looks for a crash must hear that this log is not the only one. */
async function countReplicas({ target, port }: Destination, reads: WorkloadReads): Promise<number> {
  const names = (await reads.candidates(target, port))
    .filter(({ state }) => state !== 'terminating')
    .map(({ pod, host, port }) => pod?.name ?? `${host}:${port}`);
  return new Set(names).size;
}

async function findEndpoints(
  { target, port }: Destination,
  { isForAgent, needsOnePod, needsChoice, replica, isStarting }: PodChoice,
  reads: WorkloadReads,
): Promise<Endpoint[]> {
  const candidates = (await reads.candidates(target, port)).filter(
    ({ state }) => (isForAgent || state !== 'unready') && !(isStarting && state === 'terminating'),
  );
  const confine = (isWanted: (state: EndpointState) => boolean): Promise<Endpoint[]> =>
    reads.confine(
      target.namespace,
      candidates.filter(({ state }) => isWanted(state)),
    );

  if (replica && replica !== OLDEST) {
    const all = await confine(() => true);
    const picked = all.find((endpoint) => endpoint.replica?.id === replica);
    if (!picked) throw noSuchReplica(replica, all);
    return [picked];
  }
  if (needsChoice && !replica)
    checkOneReplica('this call changes one Pod', await confine((state) => state !== 'terminating'));
  for (const state of ENDPOINT_STATES) {
    const confined = await confine((each) => each === state);
    if (confined.length === 0) continue;
    const endpoints = isStarting ? await thoseListening(confined, target, reads) : confined;
    if (!needsOnePod || replica) return endpoints;
    if (state === 'ready') checkOneReplica(needsOnePod, endpoints);
    // The same one on every replica, so that a session is found again.
    return [endpoints.reduce((a, b) => (a.key < b.key ? a : b))];
  }

  const why = ` whose targetRef is a live Pod of "${target.namespace}" with that address, off the host's network`;
  throw noEndpoint(target, `ready endpoint${candidates.length > 0 ? why : ''}`);
}

async function thoseListening(
  endpoints: Endpoint[],
  target: Target,
  reads: WorkloadReads,
): Promise<Endpoint[]> {
  const answers = await Promise.all(endpoints.map((endpoint) => reads.isListening(endpoint)));
  if (!answers.includes(true)) throw noEndpoint(target, 'endpoint that accepts connections');
  return endpoints.filter((_, index) => answers[index]);
}
