import type { Caller } from '../contract/caller.js';
import {
  type Candidate,
  ENDPOINT_STATES,
  type Endpoint,
  operatorEndpoint,
  proxyEndpoint,
} from '../contract/endpoints.js';
import { Refusal } from '../contract/refusal.js';
import { checkOneReplica, noSuchReplica, OLDEST, oldestFirst } from '../contract/replicas.js';
import type { Target } from '../contract/resolve.js';
import type { Route } from '../relay/route.js';
import type { Confined } from './checks.js';
import type { LookupLimiter } from './lookup-limiter.js';
import type { Lookups } from './lookups.js';

export interface RouteRequest extends Confined {
  readonly caller: Caller;
  /** The agent is needed most when the app beside it has crashed, so its Pod need not be ready. */
  readonly isForAgent: boolean;
  /** Exec sessions live in one Pod. */
  readonly needsOnePod: boolean;
  /** The call changes one Pod. With several, ready or not, the caller must say which. */
  readonly needsChoice: boolean;
  /** The id of the replica to keep to, or `oldest`. */
  readonly replica: string | undefined;
  /** Then no Pod that is ending will do, and none that does not listen yet. */
  readonly isWaking: boolean;
}

type EndpointRequest = Pick<RouteRequest, 'caller' | 'target' | 'port'>;

export interface RouteContext {
  readonly lookups: Lookups;
  readonly limiter: Pick<LookupLimiter, 'map'>;
}

/** Routes start their turns at different endpoints, or many callers with one request each would all pick the first. */
let routesMade = 0;

/** Confines the Pods behind a verb's Service, and gives the route to them. */
export async function findRoute(
  request: RouteRequest,
  context: RouteContext,
  renew: () => Promise<Route>,
): Promise<Route> {
  const { target, port, token } = request;
  const { dependencies } = context.lookups;
  const found = await findEndpoints(request, context);
  const endpoints = request.replica ? oldestFirst(found).slice(0, 1) : found;
  let turn = routesMade++;
  return {
    target: `${target.namespace}/${target.service}:${target.port}`,
    servicePort: port.number,
    token,
    endpoints,
    passedOver: request.replica ? (await countReplicas(found, request, context)) - 1 : undefined,
    next: () => endpoints[turn++ % endpoints.length] as Endpoint,
    invalidate: () => dependencies.invalidate(),
    invalidateCredentials: () => dependencies.invalidateCredentials(),
    renew,
  };
}

/** Those that are not ready count too: someone who looks for a crash must hear that this log is not the only one. */
async function countReplicas(
  found: readonly Endpoint[],
  request: RouteRequest,
  { lookups }: RouteContext,
): Promise<number> {
  if (request.replica !== OLDEST || lookups.reach.type === 'apiserver') return found.length;
  const candidates = await lookups.candidates(request.target, request.port);
  const names = candidates
    .filter(({ state }) => state !== 'terminating')
    .map(({ pod, host, port }) => pod?.name ?? `${host}:${port}`);
  return Math.max(found.length, new Set(names).size);
}

async function findEndpoints(request: RouteRequest, context: RouteContext): Promise<Endpoint[]> {
  const { target, port, isForAgent, needsOnePod, needsChoice, replica, isWaking } = request;
  const { lookups } = context;
  const { reach } = lookups;
  if (reach.type === 'apiserver') {
    if (isWaking && !(await lookups.candidates(target, port)).some(({ state }) => state === 'ready'))
      throw noEndpoint(target, 'ready endpoint');
    return [proxyEndpoint(target, port, await lookups.apiServerAccess(reach.access))];
  }

  const candidates = (await lookups.candidates(target, port)).filter(
    ({ state }) => (isForAgent || state !== 'unready') && !(isWaking && state === 'terminating'),
  );
  if (replica && replica !== OLDEST) {
    const all = await confine(candidates, request, context);
    const picked = all.find((endpoint) => endpoint.replica?.id === replica);
    if (!picked) throw noSuchReplica(replica, all);
    return [picked];
  }
  if (needsChoice && !replica) {
    const staying = candidates.filter(({ state }) => state !== 'terminating');
    checkOneReplica('this call changes one Pod', await confine(staying, request, context));
  }
  for (const state of ENDPOINT_STATES) {
    const confined = await confine(
      candidates.filter((candidate) => candidate.state === state),
      request,
      context,
    );
    if (confined.length === 0) continue;
    const endpoints = isWaking ? await thoseListening(confined, request, context) : confined;
    if (!needsOnePod || replica) return endpoints;
    if (state === 'ready') checkOneReplica('exec sessions live in one Pod', endpoints);
    // The same one on every replica, so that a session is found again.
    return [endpoints.reduce((a, b) => (a.key < b.key ? a : b))];
  }

  const why = ` whose targetRef is a live Pod of "${target.namespace}" with that address, off the host's network`;
  throw noEndpoint(target, `ready endpoint${candidates.length > 0 ? why : ''}`);
}

async function thoseListening(
  endpoints: Endpoint[],
  { target }: EndpointRequest,
  { lookups }: RouteContext,
): Promise<Endpoint[]> {
  const answers = await Promise.all(endpoints.map((endpoint) => lookups.isListening(endpoint)));
  if (!answers.includes(true)) throw noEndpoint(target, 'endpoint that accepts connections');
  return endpoints.filter((_, index) => answers[index]);
}

function noEndpoint({ service }: Target, what: string): Refusal {
  return new Refusal(503, 'confine', `Service "${service}" has no ${what}`);
}

/** Every Pod that passes confinement, ready or not. */
export async function everyEndpoint(request: EndpointRequest, context: RouteContext): Promise<Endpoint[]> {
  return confine(await context.lookups.candidates(request.target, request.port), request, context);
}

async function confine(
  candidates: readonly Candidate[],
  { caller, target }: EndpointRequest,
  { lookups, limiter }: RouteContext,
): Promise<Endpoint[]> {
  if (lookups.reach.type === 'as-written')
    return candidates.map((candidate) => operatorEndpoint(candidate, target.namespace));
  const checked = await limiter.map(caller, candidates, (candidate) =>
    lookups.podEndpoint(target.namespace, candidate),
  );
  return checked.filter((endpoint) => endpoint !== undefined);
}
