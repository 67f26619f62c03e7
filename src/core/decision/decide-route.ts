import { type ExecVerb, type ServiceVerb, verbsOf } from '../../contract/contract.js';
import { isRead } from '../../contract/permission.js';
import type { Instance } from '../call/instance.js';
import type { ObjectRequest } from '../call/object-request.js';
import { type Endpoint, withAuthority } from '../confinement/endpoints.js';
import { checkReplicaId, OLDEST } from '../confinement/replicas.js';
import { isAgentPort } from '../confinement/resolve.js';
import type { Route } from '../transport/route.js';
import type { PodChoice } from '../transport/transport.js';
import { type Confined, confineVerb } from './checks.js';
import { type Allowed, type DecisionContext, explainUnresolved } from './context.js';

/** A verb, with the Pods behind it. */
export interface Routed {
  readonly instance: Instance;
  /** As it was confined. */
  readonly verb: ServiceVerb;
  readonly route: Route;
}

/** What a type of verb asks of its Pods, beyond what the verb itself does. */
export interface RouteNeeds extends Partial<Pick<PodChoice, 'isForAgent' | 'needsOnePod' | 'replica'>> {
  /** What only the direct transport can carry, in the words of `requireDirect`. */
  readonly direct?: string | undefined;
}

/** Routes start their turns at different endpoints, or many callers with one request each would all pick the first. */
let routesMade = 0;

/** From an allowed verb to the Pods behind its Service. */
export function decideRoute(
  request: ObjectRequest,
  allowed: Allowed<ServiceVerb | ExecVerb>,
  context: DecisionContext,
  needs: RouteNeeds = {},
): Promise<Routed> {
  return checkedRoute(request, allowed, context, findRoute(request, allowed, context, needs));
}

/** Lets features refuse the Pods that are found, or explain why there are none. */
export async function checkedRoute<Found extends { readonly route: Route }>(
  request: ObjectRequest,
  allowed: Allowed,
  context: DecisionContext,
  finding: Promise<Found>,
): Promise<Found> {
  const found = await finding.catch((error: unknown) => {
    throw explainUnresolved(error, allowed.instance, request, context);
  });
  for (const each of context.hooks) each.checkEndpoints?.(request, allowed, found.route.endpoints);
  return found;
}

export function withDestination(
  instance: Omit<Instance, 'destination'>,
  { verb, target, port }: Confined,
): Instance {
  return { destination: `${verb.type} ${target.service}:${port.number}${verb.upstreamPath}`, ...instance };
}

async function findRoute(
  { scope, method, upgrade }: ObjectRequest,
  allowed: Allowed<ServiceVerb | ExecVerb>,
  context: DecisionContext,
  needs: RouteNeeds,
): Promise<Routed> {
  const { instance, ref, object, contract, verb: declared } = allowed;
  const { transport, lookups } = context;
  if (scope.replica) checkReplicaId(scope.replica);
  const confined = await confineVerb(allowed, declared, context);
  const { verb, target, port } = confined;
  if (needs.direct) transport.requireDirect(needs.direct);
  if (scope.replica && !scope.isReplicaOptional)
    transport.requireDirect('picks the replica itself; Sluice-Replica');

  const isForAgent =
    needs.isForAgent ?? isAgentPort(ref, object, verbsOf(contract, scope.component), target, port);
  const changesOnePod = verb.changesOnePod === 'always' || (verb.changesOnePod === 'atAgent' && isForAgent);
  const choice: PodChoice = {
    isForAgent,
    needsOnePod: needs.needsOnePod,
    needsChoice: declared.type === 'http' && changesOnePod && !isRead(method, upgrade),
    replica: scope.replica ?? needs.replica ?? (verb.keepsToOneReplica ? OLDEST : undefined),
    isStarting: instance.isStarting === true,
  };
  const route = routeOf(confined, await transport.choose(confined, choice, lookups), context);
  return { instance: withDestination(instance, confined), verb, route };
}

function routeOf(
  { verb: { authority }, target, port, token }: Confined,
  chosen: Pick<Route, 'endpoints' | 'otherReplicas'>,
  context: DecisionContext,
): Route {
  const endpoints = chosen.endpoints.map((each) => (authority ? withAuthority(each, authority) : each));
  let turn = routesMade++;
  return {
    target: `${target.namespace}/${target.service}:${target.port}`,
    servicePort: port.number,
    token,
    isHttp2: port.isHttp2 && context.transport.isDirect,
    endpoints,
    otherReplicas: chosen.otherReplicas,
    next: () => endpoints[turn++ % endpoints.length] as Endpoint,
    ...recoveryOf(context),
  };
}

/** How a route of this decision is made again after a failure. */
export function recoveryOf({
  lookups: { dependencies },
  renew = neverRenewed,
}: DecisionContext): Pick<Route, 'invalidate' | 'invalidateCredentials' | 'renew'> {
  return {
    invalidate: () => dependencies.invalidate(),
    invalidateCredentials: () => dependencies.invalidateCredentials(),
    renew,
  };
}

async function neverRenewed(): Promise<Route> {
  throw new Error('this route is not for relaying');
}
