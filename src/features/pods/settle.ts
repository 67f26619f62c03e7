import { type Contract, serviceVerbBehind, type Verb, type Verbs } from '../../contract/contract.js';
import { Outage, Refusal } from '../../contract/refusal.js';
import type { ObjectRequest } from '../../core/call/object-request.js';
import type { ServicePort } from '../../core/confinement/confine.js';
import { OLDEST } from '../../core/confinement/replicas.js';
import { resolveTarget, type Target } from '../../core/confinement/resolve.js';
import type { Described } from '../../core/decision/checks.js';
import type { DecisionContext, Settled } from '../../core/decision/context.js';
import { choosePod, isChosen } from './choose.js';
import { findPods } from './find.js';
import type { Container, Pod } from './pod.js';

/** Why a container waits when nothing is wrong. */
const STARTING = [undefined, 'ContainerCreating', 'PodInitializing'];

/** The Service behind a verb of the data plane. An Instance's may be yet to come. */
interface Service {
  readonly target?: Target;
  readonly port?: ServicePort;
}

/** Whether the data plane or the object's Pods serve a call. It asks about no right, so a denial never picks the other. */
export async function settle(
  request: ObjectRequest,
  described: Described,
  context: DecisionContext,
): Promise<Settled> {
  const { contract } = described;
  const { component, verb: name, pod: options = {} } = request.scope;
  const byDataPlane = { request, contract };
  const byPods = { request, contract: withoutDataPlane(contract) };
  if (component !== undefined) return { contract, request: await withReplicaId(request, described, context) };
  if (name === undefined) return (await hasDataPlane(described, context)) ? byDataPlane : byPods;
  const verb = contract.pods?.verbs.get(name);
  if (!verb) return byDataPlane;
  if (options.isPrevious || (options.isLoopback && !options.loopbackOf)) return byPods;

  const service = await serviceOf(contract.verbs.get(name), described, context);
  const isForAnotherPort =
    !options.loopbackOf && options.port !== undefined && options.port !== service?.port?.number;
  if (service && !isForAnotherPort && !options.container)
    return { contract, request: await withReplicaId(request, described, context) };
  const isForContainer = verb.type === 'exec' || (verb.type === 'http' && verb.isLog);
  return (isForContainer && (await settleOnAgent(request, name, described, context))) || byPods;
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
  const offers = new Map<string, Service>();
  for (const [component, verbs] of contract.components) {
    const service = await serviceOf(verbs.get(name), described, context);
    if (service) offers.set(component, service);
  }
  // Only the direct transport can keep to the Pod that was chosen.
  if (offers.size === 0 || !context.transport.isDirect) return undefined;

  const pod = choosePod(await findPods(described, context), scope.replica);
  const asked = scope.pod?.container;
  const component = pod ? await componentIn(pod, asked, offers, context) : componentNamed(asked, offers);
  if (component === undefined) return undefined;
  const replica = pod && isChosen(scope.replica) ? pod.id : OLDEST;
  return { contract, request: { ...request, scope: { ...scope, component, replica, pod: undefined } } };
}

/** With no name, the only one. */
function componentNamed(name: string | undefined, offers: ReadonlyMap<string, Service>): string | undefined {
  return [...offers.keys()].find((each) => (name === undefined ? offers.size === 1 : each === name));
}

async function componentIn(
  pod: Pod,
  asked: string | undefined,
  offers: ReadonlyMap<string, Service>,
  { lookups }: DecisionContext,
): Promise<string | undefined> {
  const container = pod.containers.find(({ name }) => name === (asked ?? pod.defaultContainer));
  if (!container || isDown(container)) return undefined;
  const { name } = container;
  if (pod.containers.some(({ hasAgent }) => hasAgent))
    return container.hasAgent
      ? (componentNamed(name, offers) ?? componentNamed(undefined, offers))
      : undefined;
  // An agent that is built into an image leaves no mark. The name alone may be that of a Pod from before an injection.
  const { target, port } = offers.get(name) ?? {};
  const candidates = target && port ? await lookups.candidates(target, port) : [];
  return candidates.some((each) => each.pod?.name === pod.name) ? name : undefined;
}

/** Its agent is down with it, and Kubernetes still has its log and the reason. */
function isDown({ now, last }: Container): boolean {
  if (now?.state === 'running') return false;
  return now?.state === 'terminated' || last !== undefined || !STARTING.includes(now?.reason);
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

async function hasDataPlane(described: Described, context: DecisionContext): Promise<boolean> {
  const { verbs, components } = described.contract;
  for (const each of [verbs, ...components.values()])
    for (const verb of each.values()) if (await serviceOf(verb, described, context)) return true;
  return false;
}

/** A Template's verbs are those of all its Instances. A kind's are for the objects that have their Services. */
async function serviceOf(
  declared: Verb | undefined,
  { ref, object, contract }: Described,
  { lookups }: DecisionContext,
): Promise<Service | undefined> {
  const verb = declared && serviceVerbBehind(declared);
  if (!verb || verb.isOfPods) return undefined;
  try {
    const target = resolveTarget(ref, object, contract, verb);
    return { target, port: await lookups.servicePort(target) };
  } catch (error) {
    if (!(error instanceof Refusal) || error instanceof Outage) throw error;
    return contract.template === undefined ? undefined : {};
  }
}
