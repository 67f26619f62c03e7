import type { ExecVerb } from '../../contract/contract.js';
import { interactiveVerbs } from '../../contract/exec.js';
import type { ObjectRef } from '../../contract/object-ref.js';
import { Outage, Refusal } from '../../contract/refusal.js';
import type { Core, FoundWork } from '../../core/core.js';
import { confineVerb, type Described, findContract } from '../../core/decision/checks.js';
import type { DecisionContext } from '../../core/decision/context.js';
import { instanceOf } from '../../core/decision/decide.js';
import { fixedRoute, type Route } from '../../core/transport/route.js';
import { clock } from '../../support/clock.js';
import { AgentPort, UNMETERED } from './agent-port.js';

const MAX_AGENTS = 16;
const ANSWER_TIMEOUT_MS = 5000;
const SEARCH_TIMEOUT_MS = 15_000;

/** Asks an object's agents what they run, with the gateway's own credential. */
export async function findCommands(
  ref: ObjectRef,
  isBlocked: (principal: string) => boolean,
  { planner, client }: Core,
): Promise<FoundWork | undefined> {
  const { contract: declared } = ref.kind;
  if (!planner.transport.isDirect || (declared && interactiveVerbs(declared).length === 0)) return undefined;
  const context = planner.context();
  const object = await context.lookups.storedObject(ref).catch(nothing);
  const found = object && (await findContract(ref, object, context).catch(nothing));
  if (!object || !found) return undefined;
  // Commands go on while their Instance is not ready.
  const described = { ref, object, contract: { ...found, checkReady: undefined } };
  const routes = interactiveVerbs(found).map((verb) => routesTo(described, verb, context).catch(nothing));

  const deadline = clock.now() + SEARCH_TIMEOUT_MS;
  const timeoutMs = (): number => Math.min(ANSWER_TIMEOUT_MS, deadline - clock.now());
  let isInUse = false;
  let failure: unknown;
  // In turn, so that an object's agents hold one answer's memory between them.
  for (const route of (await Promise.all(routes)).flatMap((each) => each ?? []).slice(0, MAX_AGENTS)) {
    const agent = new AgentPort(route, client, 0, UNMETERED);
    try {
      const { principals, isActive } = await agent.census([], timeoutMs());
      const blocked = principals.filter(isBlocked);
      if (blocked.length > 0) await agent.census(blocked, timeoutMs());
      isInUse ||= isActive;
    } catch (error) {
      if (!(error instanceof Refusal && error.code === 501)) failure = error;
    }
  }
  return { active: isInUse ? instanceOf(described, 'exec', context) : undefined, failure };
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

/** What cannot be reached has no commands, but an outage is not an answer. */
function nothing(error: unknown): undefined {
  if (error instanceof Refusal && !(error instanceof Outage)) return undefined;
  throw error;
}
