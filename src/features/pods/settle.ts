import {
  type Contract,
  isOfPods,
  serviceVerbBehind,
  type Verb,
  type Verbs,
} from '../../contract/contract.js';
import { Outage, Refusal } from '../../contract/refusal.js';
import type { ObjectRequest } from '../../core/call/object-request.js';
import { OLDEST } from '../../core/confinement/replicas.js';
import { resolveTarget } from '../../core/confinement/resolve.js';
import type { Described } from '../../core/decision/checks.js';
import type { DecisionContext, Settled } from '../../core/decision/context.js';
import { choosePod, isChosen } from './choose.js';
import { findPods } from './find.js';
import type { Container } from './pod.js';

/** Whether the data plane or the object's Pods serve a call. It asks about no right, so a denial never picks the other. */
export async function settle(
  request: ObjectRequest,
  described: Described,
  context: DecisionContext,
): Promise<Settled> {
  const { contract } = described;
  const { component, verb: name, pod: options } = request.scope;
  const asDeclared = { request, contract };
  if (component !== undefined) return asDeclared;
  const byPods = { request, contract: withoutDataPlane(contract) };
  if (name === undefined) return (await hasDataPlane(described, context)) ? asDeclared : byPods;

  const ofPods = contract.pods?.verbs.get(name);
  if (!ofPods) return asDeclared;
  if (options?.isPrevious || options?.isLoopback) return byPods;
  const own = contract.verbs.get(name);
  const port = isOfPods(own) ? undefined : await servicePortOf(own, described, context);
  const isOfContainer = ofPods.type === 'exec' || (ofPods.type === 'http' && ofPods.isLog);
  const isOwn = port !== undefined && (options?.port ?? port) === port && !options?.container;
  if (!isOwn && !isOfContainer) return byPods;
  if (isOwn) return { contract, request: await withReplicaId(request, described, context) };
  return (await settleOnAgent(request, name, described, context)) ?? byPods;
}

/** If the container that is asked for runs an agent which offers the verb. */
async function settleOnAgent(
  request: ObjectRequest,
  name: string,
  described: Described,
  context: DecisionContext,
): Promise<Settled | undefined> {
  const { contract } = described;
  const { scope } = request;
  const offering: string[] = [];
  for (const [component, verbs] of contract.components)
    if ((await servicePortOf(verbs.get(name), described, context)) !== undefined) offering.push(component);
  // Only the direct transport can keep to the Pod that was chosen.
  if (offering.length === 0 || !context.transport.isDirect) return undefined;

  const pod = choosePod(await findPods(described, context), scope.replica);
  const asked = scope.pod?.container ?? pod?.defaultContainer;
  const container = pod?.containers.find((each) => each.name === asked);
  const isOnly = offering.length === 1 && (container ? container.hasAgent : asked === undefined);
  const component = isOnly ? offering[0] : offering.find((each) => each === asked);
  if (component === undefined || isDown(container)) return undefined;
  const replica = pod && isChosen(scope.replica) ? pod.id : OLDEST;
  return { contract, request: { ...request, scope: { ...scope, component, replica, pod: undefined } } };
}

/** Its agent is down with it, and Kubernetes still has its log and the reason. */
function isDown(container: Container | undefined): boolean {
  return container?.now?.state !== 'running' && (container?.last ?? container?.now?.exitCode) !== undefined;
}

/** A Service's Pods go by their ids alone. */
async function withReplicaId(
  request: ObjectRequest,
  described: Described,
  context: DecisionContext,
): Promise<ObjectRequest> {
  const { scope } = request;
  if (!isChosen(scope.replica)) return request;
  const named = (await findPods(described, context)).find(({ name }) => name === scope.replica);
  return named ? { ...request, scope: { ...scope, replica: named.id } } : request;
}

function withoutDataPlane(contract: Contract): Contract {
  const ofStatus = [...contract.verbs].filter(([, { type }]) => type === 'status');
  const verbs: Verbs = new Map([...ofStatus, ...(contract.pods?.verbs ?? [])]);
  return { ...contract, verbs, components: new Map() };
}

/** A Template's data plane is that of all its Instances. A kind's is for the objects that have one of its Services. */
async function hasDataPlane(described: Described, context: DecisionContext): Promise<boolean> {
  const { template, verbs, components } = described.contract;
  if (template !== undefined) return true;
  for (const each of [verbs, ...components.values()])
    for (const verb of each.values())
      if ((await servicePortOf(verb, described, context)) !== undefined) return true;
  return false;
}

/** Undefined if the object lacks the verb's Service. An Instance's may be yet to come, which gives 0. */
async function servicePortOf(
  declared: Verb | undefined,
  { ref, object, contract }: Described,
  { lookups }: DecisionContext,
): Promise<number | undefined> {
  const verb = declared && serviceVerbBehind(declared);
  if (!verb || verb.isOfPods) return undefined;
  try {
    return (await lookups.servicePort(resolveTarget(ref, object, contract, verb))).number;
  } catch (error) {
    if (!(error instanceof Refusal) || error instanceof Outage) throw error;
    return contract.template === undefined ? undefined : 0;
  }
}
