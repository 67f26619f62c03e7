import type { ExecVerb } from '../../contract/contract.js';
import { interactiveVerbs } from '../../contract/exec.js';
import type { ObjectRef } from '../../contract/object-ref.js';
import { Outage, Refusal } from '../../contract/refusal.js';
import type { Instance } from '../../core/call/instance.js';
import type { Core, FoundWork } from '../../core/core.js';
import { confineVerb, type Described, findContract } from '../../core/decision/checks.js';
import type { DecisionContext } from '../../core/decision/context.js';
import { instanceOf } from '../../core/decision/decide.js';
import { fixedRoute, type Route } from '../../core/transport/route.js';
import { type AgentAnswer, type CommandRequest, MAX_RUNNING } from '../../protocol/commands.js';
import { AGENT_TIMEOUT_MS } from './agent-answers.js';
import { AgentPort, UNMETERED } from './agent-port.js';

const MAX_AGENTS = 16;

/** Asks an object's agents what they run, with the gateway's own credential. Only an outage is an error. */
export async function findCommands(ref: ObjectRef, { planner, client }: Core): Promise<FoundWork[]> {
  const { contract: declared } = ref.kind;
  if (!planner.transport.isDirect || (declared && interactiveVerbs(declared).length === 0)) return [];
  const context = planner.context();
  const search = async (): Promise<FoundWork[]> => {
    const object = await context.lookups.storedObject(ref);
    // Commands go on while their Instance is not ready.
    const contract = { ...(await findContract(ref, object, context)), checkReady: undefined };
    const described = { ref, object, contract };
    const instance = instanceOf(described, 'exec', context);
    const routes = interactiveVerbs(contract).map((verb) =>
      routesTo(described, verb, context).catch(nothing),
    );
    const agents = (await Promise.all(routes)).flat().slice(0, MAX_AGENTS);
    const found = agents.map((route) => commandsIn(new AgentPort(route, client, 0, UNMETERED), instance));
    return (await Promise.all(found)).flat();
  };
  return search().catch(nothing);
}

/** One for each replica. */
async function routesTo(described: Described, verb: ExecVerb, context: DecisionContext): Promise<Route[]> {
  const { lookups } = context;
  const { target, port, token } = await confineVerb(described, verb, context);
  const candidates = (await lookups.candidates(target, port)).slice(0, MAX_AGENTS);
  const invalidate = (): void => void lookups.dependencies.invalidateAll();
  return (await lookups.confine(target.namespace, candidates)).map((endpoint) =>
    Object.assign(fixedRoute(endpoint, invalidate), { token }),
  );
}

async function commandsIn(agent: AgentPort, instance: Instance): Promise<FoundWork[]> {
  const ask = (request: CommandRequest): Promise<AgentAnswer> => agent.ask({ request }, AGENT_TIMEOUT_MS);
  const answer = await ask({ action: 'list' }).catch(() => undefined);
  return (answer?.commands ?? [])
    .slice(0, MAX_RUNNING)
    .flatMap(({ info: { id }, terms }) =>
      terms ? { ...terms, instance, end: () => ask({ action: 'kill', id }) } : [],
    );
}

function nothing(error: unknown): never[] {
  if (error instanceof Refusal && !(error instanceof Outage)) return [];
  throw error;
}
