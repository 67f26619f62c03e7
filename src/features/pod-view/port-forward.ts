import {
  allVerbs,
  type Contract,
  type ServiceVerb,
  type VerbAddress,
  verbName,
} from '../../contract/contract.js';
import { create } from '../../contract/permission.js';
import { Outage, Refusal } from '../../contract/refusal.js';
import { checkMayCall } from '../../contract/token-scope.js';
import type { Instance } from '../../core/call/instance.js';
import { copyOf, type ObjectRequest, portIn } from '../../core/call/object-request.js';
import type { Plan } from '../../core/call/plan.js';
import { resolveTarget } from '../../core/confinement/resolve.js';
import type { Core } from '../../core/core.js';
import { type Described, findContract } from '../../core/decision/checks.js';
import { type DecisionContext, explainUnresolved } from '../../core/decision/context.js';
import { allow, authorizeRead, instanceOf } from '../../core/decision/decide.js';
import { agentsOf, decideKubectlSession } from '../tunnel/index.js';
import { asVerb, type PodRequest } from './container.js';

interface TcpVerb extends VerbAddress {
  readonly declared: ServiceVerb;
}

interface Offer extends TcpVerb {
  /** The number of its Service port. */
  readonly port: number;
}

/** A connection to a port, which is a call of the TCP verb that has it. `port` is as the caller wrote it. */
export async function decidePort(request: PodRequest, port: string, { planner }: Core): Promise<Plan> {
  const { caller, ref } = request;
  const callOf = ({ component, verb }: TcpVerb): ObjectRequest => asVerb(request, { component, verb });
  const offer = await planner.read(caller, ref.workspace, async (context) => {
    const described = await allowForwarding(request, context);
    // An Instance's own Pods have any port, and settle for themselves whether a Service serves it.
    if (described.contract.pods?.verbs.has('portforward')) return undefined;
    // A verb that cannot be resolved while the workload is away may turn out to have the port.
    const explain = async (tcp: TcpVerb, problem: Refusal): Promise<void> => {
      const ofVerb = copyOf(callOf(tcp));
      const explained = (instance: Instance): unknown =>
        explainUnresolved(problem, instance, ofVerb, context);
      if (explained(instanceOf(described, tcp.verb, context)) !== problem)
        throw explained((await allow(ofVerb, context)).instance);
    };
    return findOffer(port, described, context, explain);
  });
  if (!offer) {
    const { scope, ...rest } = asVerb(request, { component: undefined, verb: 'portforward' });
    const resolvedRequest = { scope: { pod: { port: portIn(port) }, ...scope }, ...rest };
    return { resolvedRequest, ...(await planner.plan(resolvedRequest)) };
  }
  const resolvedRequest = callOf(offer);
  const plan = await planner.plan(resolvedRequest);
  if (plan.verb?.type !== 'tunnel' || plan.route?.servicePort !== offer.port)
    throw new Refusal(409, 'contract', 'the contract changed during the request; try again');
  return { ...plan, resolvedRequest };
}

async function allowForwarding({ caller, ref }: PodRequest, context: DecisionContext): Promise<Described> {
  const object = await authorizeRead(caller, ref, context);
  await context.lookups.require(caller, ref, create('portforward'));
  context.transport.requireDirect('carries no raw TCP; port-forward');
  const contract = await findContract(ref, object, context);
  if (tcpVerbsOf(contract).length === 0)
    throw new Refusal(400, 'contract', `${contract.owner} has no TCP verb, so there is no port to forward`);
  checkMayCall(caller, ...new Set(tcpVerbsOf(contract).map(({ verb }) => verb)));
  return { ref, object, contract };
}

function tcpVerbsOf(contract: Contract): TcpVerb[] {
  return allVerbs(contract).flatMap(([address, declared]) =>
    declared.type === 'tunnel' ? { ...address, declared } : [],
  );
}

/** Undefined for a port that no verb has, if an agent can dial it. */
async function findOffer(
  port: string,
  { ref, object, contract }: Described,
  { lookups }: DecisionContext,
  explain: (tcp: TcpVerb, problem: Refusal) => Promise<void>,
): Promise<Offer | undefined> {
  const offers: Offer[] = [];
  const problems = new Map<TcpVerb, Refusal>();
  for (const tcp of tcpVerbsOf(contract)) {
    try {
      const { number } = await lookups.servicePort(resolveTarget(ref, object, contract, tcp.declared));
      offers.push({ ...tcp, port: number });
    } catch (error) {
      // One component that is not there yet must not close the ports of the others.
      if (!(error instanceof Refusal) || error instanceof Outage) throw error;
      problems.set(tcp, error);
    }
  }
  const [found, ...others] = offers.filter((offer) => String(offer.port) === port);
  if (found && others.length === 0) return found;
  if (!found) for (const [tcp, problem] of problems) await explain(tcp, problem);
  if (offers.length === 0) throw [...problems.values()][0];
  if (!found && contract.verbs.get('portforward')?.type === 'tunnel' && agentsOf(contract).length === 1)
    return undefined;

  const problem = found
    ? 'several verbs share that port, so name one to "sluice port-forward"'
    : 'ask for one port that a TCP verb has';
  throw new Refusal(
    400,
    'contract',
    `${problem}; the ports on offer: ${offers.map((offer) => `${offer.port} (${verbName(offer)})`).join(', ')}`,
  );
}

export function decideSession(request: PodRequest, core: Core): Promise<Plan> {
  const allow = async (context: DecisionContext): Promise<Instance> =>
    instanceOf(await allowForwarding(request, context), undefined, context);
  return decideKubectlSession(
    request,
    { allow, decidePort: (port) => decidePort(request, port, core) },
    core,
  );
}
