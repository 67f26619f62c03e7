import type { Caller } from '../contract/caller.js';
import type { Contract, ServiceVerb } from '../contract/contract.js';
import { textAt } from '../contract/dot-path.js';
import { needsDirectTransport } from '../contract/endpoints.js';
import { resolveMarker } from '../contract/marker.js';
import type { ObjectRef } from '../contract/object-ref.js';
import { create } from '../contract/permission.js';
import { Outage, Refusal } from '../contract/refusal.js';
import { OLDEST } from '../contract/replicas.js';
import { resolveTarget } from '../contract/resolve.js';
import { clock } from '../support/clock.js';
import { type AccessRequest, copyOf, type ObjectRequest, type PortScope } from './access-request.js';
import { type Described, findContract } from './checks.js';
import { allow, authorizeRead, type DecisionContext } from './decide.js';
import type { ViewContext } from './decide-pod.js';
import { asNeedsWake } from './needs-wake.js';
import type { Instance, Plan } from './plan.js';

interface TcpVerb {
  readonly component: string | undefined;
  readonly name: string;
  readonly verb: ServiceVerb;
}

interface Offer extends TcpVerb {
  /** The number of its Service port. */
  readonly port: number;
}

/** Port forwarding in the Pod view: kubectl's session, or one connection, which is a call of a TCP verb. */
export async function decideForPort(
  { caller, scope, method, upgrade }: AccessRequest<PortScope>,
  view: ViewContext,
): Promise<Plan> {
  const { ref, port } = scope;
  if (port === undefined) {
    const asked: ObjectRequest = {
      caller,
      scope: { type: 'object', ref, component: undefined, verb: undefined, isPortForward: true },
      method,
      upgrade,
    };
    return {
      type: 'portForward',
      instance: await view.read((context) => allowSession(asked, context)),
      asked,
    };
  }

  const callOf = ({ component, name: verb }: TcpVerb): ObjectRequest => ({
    caller,
    scope: { type: 'object', ref, component, verb, replica: OLDEST, isReplicaOptional: true },
    method,
    upgrade,
  });
  const offer = await view.read(async (context) => {
    const described = await allowForwarding(caller, ref, context);
    // A verb that cannot be resolved while the workload is away may turn out to have the port.
    const wakeFor = async (tcp: TcpVerb, problem: Refusal): Promise<void> => {
      const asked = copyOf(callOf(tcp));
      const error = asNeedsWake(problem, (await allow(asked, context)).instance, asked);
      if (error !== problem) throw error;
    };
    return findOffer(port, described, context, wakeFor);
  });
  const asked = callOf(offer);
  const plan = await view.plan(asked);
  if (plan.type !== 'tunnel' || plan.route.servicePort !== offer.port)
    throw new Refusal(409, 'contract', 'the contract changed during the request; try again');
  return { ...plan, type: scope.isInSession ? 'forwardedConnection' : 'tunnel', asked };
}

/** For a session's start, and for its rechecks. */
export async function allowSession(
  { caller, scope }: ObjectRequest,
  context: DecisionContext,
): Promise<Instance> {
  const { ref, object, contract } = await allowForwarding(caller, scope.ref, context);
  const activity = resolveMarker(ref, object, contract);
  return { ref, uid: textAt(object, 'metadata.uid'), seenAt: clock.now(), contract, activity };
}

async function allowForwarding(caller: Caller, ref: ObjectRef, context: DecisionContext): Promise<Described> {
  const object = await authorizeRead(caller, ref, context);
  await context.lookups.require(caller, ref, create('portforward'));
  if (context.lookups.reach.type === 'apiserver')
    throw needsDirectTransport('carries no raw TCP; port-forward');
  const contract = await findContract(ref, object, context);
  if (tcpVerbsOf(contract).length === 0)
    throw new Refusal(400, 'contract', `${contract.owner} has no TCP verb, so there is no port to forward`);
  return { ref, object, contract };
}

function tcpVerbsOf({ verbs, components }: Contract): TcpVerb[] {
  return [[undefined, verbs] as const, ...components].flatMap(([component, verbs]) =>
    [...verbs].flatMap(([name, verb]) => (verb.type === 'tunnel' ? [{ component, name, verb }] : [])),
  );
}

async function findOffer(
  port: string,
  { ref, object, contract }: Described,
  { lookups }: DecisionContext,
  wakeFor: (tcp: TcpVerb, problem: Refusal) => Promise<void>,
): Promise<Offer> {
  const offers: Offer[] = [];
  const problems = new Map<TcpVerb, Refusal>();
  for (const tcp of tcpVerbsOf(contract)) {
    try {
      const { number } = await lookups.servicePort(resolveTarget(ref, object, contract, tcp.verb));
      offers.push({ ...tcp, port: number });
    } catch (error) {
      // One component that is not there yet must not close the ports of the others.
      if (!(error instanceof Refusal) || error instanceof Outage) throw error;
      problems.set(tcp, error);
    }
  }
  const [found, ...others] = offers.filter((offer) => String(offer.port) === port);
  if (found && others.length === 0) return found;
  if (!found && contract.idle) for (const [tcp, problem] of problems) await wakeFor(tcp, problem);
  if (offers.length === 0) throw [...problems.values()][0];

  const problem = found
    ? 'several verbs share that port, so name one to "sluice port-forward"'
    : 'ask for one port that a TCP verb has';
  throw new Refusal(400, 'contract', `${problem}; the ports on offer: ${offers.map(describe).join(', ')}`);
}

function describe({ port, component, name }: Offer): string {
  return `${port} (${component === undefined ? name : `${component}/${name}`})`;
}
