import { type Contract, checkInteractive, type VerbAddress } from '../../contract/contract.js';
import type { ObjectRef } from '../../contract/object-ref.js';
import { create } from '../../contract/permission.js';
import type { ObjectRequest } from '../../core/call/object-request.js';
import type { Plan } from '../../core/call/plan.js';
import { OLDEST } from '../../core/confinement/replicas.js';
import type { Core } from '../../core/core.js';
import { findContract } from '../../core/decision/checks.js';
import { authorizeRead } from '../../core/decision/decide.js';
import { isBounded } from '../exec/index.js';
import { forKubectlLogs } from '../proxy/index.js';
import { type Container, findContainer } from './address.js';

/** A call of a Pod's subresource. */
export interface PodRequest extends Pick<ObjectRequest, 'caller' | 'method' | 'upgrade'> {
  readonly ref: ObjectRef;
}

/** The call of the object's own verb that it comes down to. */
export function asVerb({ caller, ref, method, upgrade }: PodRequest, address: VerbAddress): ObjectRequest {
  return { caller, method, upgrade, scope: { ref, replica: OLDEST, isReplicaOptional: true, ...address } };
}

/** `kubectl logs`. */
export async function decideLog(request: PodRequest, name: string | undefined, core: Core): Promise<Plan> {
  const { container } = await readContainer(request, name, core);
  const resolvedRequest = asVerb(request, { component: container.component, verb: 'log' });
  return forKubectlLogs({ resolvedRequest, ...(await core.planner.plan(resolvedRequest)) }, core);
}

/** `kubectl exec`. With no stdin and no terminal, a bounded command will do. */
export async function decideExec(
  request: PodRequest,
  name: string | undefined,
  isInteractive: boolean,
  core: Core,
): Promise<Plan> {
  const { planner } = core;
  // The right comes before anything is said about what exec offers.
  const { contract, container } = await readContainer(request, name, core, 'exec');
  const { component, verbs } = container;
  const callOf = (verb: string, method: string, upgrade?: string): ObjectRequest =>
    asVerb({ ...request, method, upgrade }, { component, verb });

  const exec = verbs.get('exec');
  if (exec?.type === 'exec' && isInteractive) checkInteractive(contract, exec, component);
  // services/proxy cannot carry a session, but it can carry a bounded command.
  const isSession =
    exec?.type === 'exec' &&
    exec.isInteractive &&
    (isInteractive || exec.isOfPods || planner.transport.isDirect);
  const resolvedRequest = isSession ? callOf('exec', 'GET', 'websocket') : callOf('exec', 'POST');
  const plan = await planner.plan(resolvedRequest);
  if (!isBounded(plan)) return { resolvedRequest, ...plan };
  const process = verbs.has('process')
    ? await planner.plan(callOf('process', 'GET')).catch(() => undefined)
    : undefined;
  return { ...plan.streamed(process), resolvedRequest };
}

function readContainer(
  { caller, ref }: PodRequest,
  name: string | undefined,
  { planner }: Core,
  right?: string,
): Promise<{ contract: Contract; container: Container }> {
  return planner.read(caller, ref.workspace, async (context) => {
    const object = await authorizeRead(caller, ref, context);
    if (right) await context.lookups.require(caller, ref, create(right));
    const contract = await findContract(ref, object, context);
    return { contract, container: findContainer(contract, name) };
  });
}
