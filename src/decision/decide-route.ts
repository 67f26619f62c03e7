import type { Config } from '../config/load.js';
import { changesOnePod, isAgentPort } from '../contract/agent-port.js';
import { type ExecVerb, type ServiceVerb, verbsOf } from '../contract/contract.js';
import { needsDirectTransport } from '../contract/endpoints.js';
import type { IdleState } from '../contract/idle-state.js';
import { isRead } from '../contract/permission.js';
import { Refusal } from '../contract/refusal.js';
import { OLDEST } from '../contract/replicas.js';
import type { Route } from '../relay/route.js';
import type { ObjectRequest } from './access-request.js';
import { type Confined, confineVerb, type Described } from './checks.js';
import { findRoute, type RouteContext } from './find-route.js';
import { leadingVerb } from './list-replicas.js';
import { asNeedsWake, checkRunning, NeedsWake, wasWokenLately } from './needs-wake.js';
import type { Instance, Plan } from './plan.js';

type Context = RouteContext & { readonly config: Config };
type Allowed = Described & { readonly instance: Instance };
type AllowedVerb = Allowed & { readonly verb: ServiceVerb | ExecVerb };
type RoutedPlan = Plan<'http' | 'tunnel' | 'exec' | 'interactiveExec'>;

/** The second half of a decision: from an allowed verb to the Pods behind it. */
export async function decideRoute(
  request: ObjectRequest,
  allowed: AllowedVerb,
  context: Context,
  renew: () => Promise<Route>,
): Promise<Plan> {
  const { instance, object } = allowed;
  const plan = await resolve(request, allowed, context, renew).catch((error: unknown) => {
    throw asNeedsWake(error, instance, request);
  });
  checkRunning(instance, object, plan.route.endpoints, request);
  return plan;
}

/** For a decision that is only tried, and never relayed on. */
export async function neverRenewed(): Promise<Route> {
  throw new Error('this route is not for relaying');
}

/** For the index. A workload is waking until one of its Services can be reached. */
export async function findState(
  request: ObjectRequest,
  allowed: Allowed,
  context: Context,
): Promise<IdleState | undefined> {
  const { instance, contract } = allowed;
  if (!contract.idle) return undefined;
  if (instance.idle?.suspension === 'suspended') return 'suspended';
  if (!wasWokenLately(instance)) return 'running';
  for (const [component, verbs] of [[undefined, contract.verbs] as const, ...contract.components]) {
    const verb = leadingVerb(verbs);
    if (!verb) continue;
    const asked = { ...request, scope: { ...request.scope, component } };
    const outcome = await decideRoute(asked, { ...allowed, verb }, context, neverRenewed).catch(
      (error: unknown) => {
        if (error instanceof Refusal) return error;
        throw error;
      },
    );
    if (!(outcome instanceof NeedsWake)) return 'running';
  }
  // So that the answer is not kept for long.
  context.lookups.dependencies.invalidateAll();
  return 'waking';
}

export function withDestination(
  instance: Omit<Instance, 'destination'>,
  { verb, target, port }: Confined,
): Instance {
  return { destination: `${verb.type} ${target.service}:${port.number}${verb.upstreamPath}`, ...instance };
}

async function resolve(
  request: ObjectRequest,
  allowed: AllowedVerb,
  context: Context,
  renew: () => Promise<Route>,
): Promise<RoutedPlan> {
  const { instance, ref, object, contract, verb } = allowed;
  const { caller, scope, method, upgrade } = request;
  const confined = await confineVerb(allowed, verb, context);
  const isExec = verb.type === 'exec';
  const isForAgent =
    isExec || isAgentPort(ref, object, verbsOf(contract, scope.component), confined.target, confined.port);
  const isSession = isExec && upgrade !== undefined;
  if (context.lookups.reach.type === 'apiserver') {
    if (isSession) throw needsDirectTransport('carries no interactive exec; it');
    if (scope.replica && !scope.isReplicaOptional)
      throw needsDirectTransport('picks the replica itself; Sluice-Replica');
  }
  // Each Pod has a log of its own, and a shell is in one of them.
  const replica = scope.replica ?? (isSession || scope.verb === 'log' ? OLDEST : undefined);
  const isWaking = wasWokenLately(instance);
  const needsChoice =
    !isRead(method, upgrade) && verb.type === 'http' && changesOnePod(scope.verb, verb, isForAgent);
  const route = await findRoute(
    { caller, isForAgent, needsOnePod: isExec, needsChoice, replica, isWaking, ...confined },
    context,
    renew,
  );
  if (isSession) return { type: 'interactiveExec', instance: withDestination(instance, confined), route };
  if (isExec) return { type: 'exec', instance, verb, route };
  return { type: verb.type, instance: withDestination(instance, confined), verb, route };
}
