import { checkInteractive } from '../contract/contract.js';
import { create } from '../contract/permission.js';
import { findContainer } from '../contract/pod-view.js';
import { OLDEST } from '../contract/replicas.js';
import type { AccessRequest, ContainerScope, ObjectRequest } from './access-request.js';
import { findContract } from './checks.js';
import { authorizeRead, type DecisionContext } from './decide.js';
import type { Plan } from './plan.js';

/** The Pod view grants nothing: each call in it becomes a call of the object's own verb, and is decided as that. */
export interface ViewContext {
  /** Runs a read that is not one decision's own, within the caller's share of lookups. */
  read<Result>(task: (context: DecisionContext) => Promise<Result>): Promise<Result>;
  /** The same for a watch that others may share, so within no caller's share. */
  readForWatch: ViewContext['read'];
  /** What the caller counts under in limits. */
  userKey(): string;
  readonly canSuspend: boolean;
  readonly carriesSessions: boolean;
  plan(request: ObjectRequest): Promise<Plan>;
}

/** `kubectl logs` and `kubectl exec`. */
export async function decideForContainer(
  request: AccessRequest<ContainerScope>,
  view: ViewContext,
): Promise<Plan> {
  const { caller, scope } = request;
  const { ref, subresource } = scope;
  const { contract, container } = await view.read(async (context) => {
    const object = await authorizeRead(caller, ref, context);
    // Before anything is said about what exec offers.
    if (subresource === 'exec') await context.lookups.require(caller, ref, create('exec'));
    const contract = await findContract(ref, object, context);
    return { contract, container: findContainer(contract, scope.container) };
  });
  const { component, verbs } = container;
  const callOf = (verb: string, method: string, upgrade?: string): ObjectRequest => ({
    caller,
    scope: { type: 'object', ref, component, verb, replica: OLDEST, isReplicaOptional: true },
    method,
    upgrade,
  });

  if (subresource === 'log') {
    const asked = callOf('log', request.method, request.upgrade);
    const plan = await view.plan(asked);
    return plan.type === 'http' ? { ...plan, type: 'podLog', asked } : { ...plan, asked };
  }

  const exec = verbs.get('exec');
  if (exec?.type === 'exec' && scope.isInteractive) checkInteractive(contract, exec, component);
  if (exec?.type === 'exec' && exec.isInteractive) {
    const asked = callOf('exec', 'GET', 'websocket');
    // services/proxy cannot carry a session, but it can carry a bounded command.
    if (scope.isInteractive || view.carriesSessions) return { ...(await view.plan(asked)), asked };
  }
  const asked = callOf('exec', 'POST');
  const plan = await view.plan(asked);
  if (plan.type !== 'exec') return { ...plan, asked };
  const process = verbs.has('process')
    ? await view.plan(callOf('process', 'GET')).catch(() => undefined)
    : undefined;
  return { ...plan, type: 'podExec', asked, process: process?.type === 'http' ? process : undefined };
}
