import type { Contract, ServiceVerb } from '../../../contract/contract.js';
import { isPort } from '../../../contract/names.js';
import { Refusal } from '../../../contract/refusal.js';
import type { Instance } from '../../../core/call/instance.js';
import type { ObjectRequest } from '../../../core/call/object-request.js';
import type { Plan } from '../../../core/call/plan.js';
import { OLDEST } from '../../../core/confinement/replicas.js';
import type { Core } from '../../../core/core.js';
import { confineVerb } from '../../../core/decision/checks.js';
import type { Allowed, DecisionContext } from '../../../core/decision/context.js';
import { allow, recheck } from '../../../core/decision/decide.js';
import { decideRoute, type Routed } from '../../../core/decision/decide-route.js';
import { tunnelPlan } from '../tunnel-plan.js';
import { dialAgent } from './agent-tunnel.js';

/** The Pod is the one in which a command would run. */
const IN_AGENT = { isForAgent: true, replica: OLDEST, direct: 'carries no raw TCP; this verb' };

/** The components with interactive exec. A command in one could relay any port, so its loopback gives nothing new. */
export function agentsOf({ components }: Contract): string[] {
  return [...components].flatMap(([name, verbs]) => {
    const exec = verbs.get('exec');
    return exec?.type === 'exec' && exec.isInteractive ? [name] : [];
  });
}

/** Whether the call asks for loopback, or for another port than its Service's where an agent could dial that. */
export async function isForLoopback(
  { scope: { pod } }: ObjectRequest,
  allowed: Allowed<ServiceVerb>,
  context: DecisionContext,
): Promise<boolean> {
  if (pod?.isLoopback) return true;
  if (pod?.port === undefined || agentsOf(allowed.contract).length === 0) return false;
  // A Service that is not there is for the usual route to explain.
  const declared = await confineVerb(allowed, allowed.verb, context).catch(() => undefined);
  return declared !== undefined && declared.port.number !== pod.port;
}

/** A tunnel that the agent dials. The caller must pass the checks of interactive exec too. */
export async function loopbackPlan(
  request: ObjectRequest,
  { contract, verb }: Allowed<ServiceVerb>,
  context: DecisionContext,
  core: Core,
): Promise<Plan> {
  const port = request.scope.pod?.port;
  if (!isPort(port)) throw new Refusal(400, 'parse', '?ports= must be one number from 1 to 65535');
  const asExec = execRequestOf(request, contract);
  const allowed = await allow(asExec, context).catch(explainDenial);
  if (allowed.verb?.type !== 'exec') throw new Refusal(409, 'contract', 'the component has no exec');
  const { instance, route } = await decideRoute(
    allowed.request,
    { ...allowed, verb: allowed.verb },
    context,
    IN_AGENT,
  );
  const target = route.target.replace(/[^:]*$/, `localhost:${port}`);
  const routed = { instance: asTunnel(instance), verb, route: { ...route, target, servicePort: port } };
  return planOf(routed, request, asExec, core);
}

/** Apart, so that the plan keeps nothing else of its decision. */
function planOf(
  routed: Routed,
  request: ObjectRequest,
  asExec: ObjectRequest,
  { planner, client }: Core,
): Plan {
  const recheckBoth = async (): Promise<Instance> => {
    const context = planner.context();
    await allow(request, context);
    return asTunnel(await recheck(asExec, context).catch(explainDenial));
  };
  return {
    resolvedRequest: { recheck: recheckBoth, ...request },
    ...tunnelPlan(routed, (call) => dialAgent(client, routed.route, call)),
  };
}

function execRequestOf({ scope, ...rest }: ObjectRequest, contract: Contract): ObjectRequest {
  const agents = agentsOf(contract);
  const component = scope.pod?.loopbackOf ?? scope.component ?? (agents.length === 1 ? agents[0] : undefined);
  if (component === undefined || !agents.includes(component)) {
    const problem = "reaching the workload's loopback needs one component with interactive exec";
    const choice = agents.length > 0 ? `choose one of ${agents.join(', ')}` : `${contract.owner} has none`;
    throw new Refusal(400, 'contract', `${problem}; ${choice}`);
  }
  return { scope: { ...scope, component, verb: 'exec', pod: undefined }, ...rest };
}

function asTunnel(instance: Instance): Instance {
  return { ...instance, verb: 'portforward' };
}

function explainDenial(error: unknown): never {
  if (!(error instanceof Refusal) || error.code !== 403) throw error;
  throw new Refusal(403, error.step, `reaching the workload's loopback needs exec: ${error.message}`);
}
