import type { Caller } from '../../../contract/caller.js';
import { findVerb } from '../../../contract/contract.js';
import type { ObjectRef } from '../../../contract/object-ref.js';
import { create } from '../../../contract/permission.js';
import { Refusal } from '../../../contract/refusal.js';
import { checkMayCall } from '../../../contract/token-scope.js';
import type { Call } from '../../../core/call/call.js';
import type { Decide } from '../../../core/call/entry.js';
import type { Instance } from '../../../core/call/instance.js';
import {
  type ObjectRequest,
  type PodOptions,
  podOptionsIn,
  portIn,
} from '../../../core/call/object-request.js';
import type { Plan } from '../../../core/call/plan.js';
import { parseReplica } from '../../../core/confinement/replicas.js';
import type { Core } from '../../../core/core.js';
import { findContract } from '../../../core/decision/checks.js';
import type { DecisionContext } from '../../../core/decision/context.js';
import { authorizeRead, instanceOf } from '../../../core/decision/decide.js';
import { parseExecQuery } from '../../../protocol/channels.js';
import { verbAddress } from '../../../protocol/pod-view.js';
import { isBounded } from '../../exec/index.js';
import { forKubectlLogs } from '../../proxy/index.js';
import { decideKubectlSession } from '../../tunnel/index.js';
import { choosePod, isChosen } from '../choose.js';
import { findPods } from '../find.js';
import { containerSpecsOf } from '../pod.js';
import { notInView, type Target, type ViewAddress } from './address.js';
import { lookUp } from './lookup.js';
import { podTemplateOf } from './object-rows.js';
import { ANY_CONTAINER } from './pod-rows.js';
import { Viewer } from './viewer.js';

export const SUBRESOURCES = ['log', 'exec', 'portforward'];

/** The Pod of an object that a call is for. */
interface PodCall {
  readonly caller: Caller;
  readonly ref: ObjectRef;
  readonly replica: string | undefined;
  readonly options: PodOptions | undefined;
}

/** The view grants nothing: each of these becomes a call of the object's own verb. */
export function locateSubresource(
  call: Call,
  { view, query }: ViewAddress,
  target: Target,
  core: Core,
): Decide {
  const { shown, namespace = '', name = '', subresource: verb = '' } = target;
  const { method, upgrade, headers } = call.head;
  if (shown !== 'pods' || !SUBRESOURCES.includes(verb)) throw notInView(405);
  if (verb === 'log' && (method !== 'GET' || upgrade !== undefined)) throw notInView(405);
  const asked = podOptionsIn(verb, query);
  const replica = parseReplica(headers.get('sluice-replica'));

  const findCall = async (viewer: Viewer): Promise<PodCall> => {
    const { workloads, pod } = await lookUp(viewer, namespace, name);
    let [workload] = workloads;
    for (const other of workloads.slice(1)) if (!(await viewer.mayUse(workload, verb))) workload = other;
    const { ref, object } = workload;
    const isAny =
      !pod && asked?.container === ANY_CONTAINER && containerSpecsOf(podTemplateOf(object)).length === 0;
    const options = isAny ? { ...asked, container: undefined } : asked;
    return { caller: viewer.caller, ref, replica: pod?.id ?? replica, options };
  };

  return async (caller) => {
    const found = await Viewer.run(caller, view, core, findCall);
    call.address = verbAddress(found.ref, verb, query);
    if (verb === 'log') return forKubectlLogs(await plan(requestOf(found, verb), core), core);
    if (verb === 'exec') return decideExec(found, query, core);
    const decidePort = (port: string): Promise<Plan> =>
      plan(requestOf({ ...found, options: { port: portIn(port) } }, verb, 'websocket'), core);
    if (asked) return decidePort(`${asked.port}`);
    const allow = (context: DecisionContext): Promise<Instance> => allowSession(found, context);
    return decideKubectlSession({ method, upgrade, ...found }, { allow, decidePort }, core);
  };
}

/** kubectl tries SPDY after any refusal, and prints only the second error. So both tries are decided as the first. */
function requestOf(
  { caller, ref, replica, options }: PodCall,
  verb: string,
  upgrade?: string,
): ObjectRequest {
  return {
    caller,
    method: 'GET',
    upgrade,
    scope: { ref, component: undefined, verb, replica, pod: options },
  };
}

async function plan(request: ObjectRequest, { planner }: Core): Promise<Plan> {
  return { resolvedRequest: request, ...(await planner.plan(request)) };
}

/** An agent that offers no session can still run a bounded command. */
async function decideExec(found: PodCall, query: string, core: Core): Promise<Plan> {
  const { stdin, tty } = parseExecQuery(query);
  try {
    return await plan(requestOf(found, 'exec', 'websocket'), core);
  } catch (error) {
    if (stdin || tty || !(error instanceof Refusal && error.step === 'method')) throw error;
    const bounded = await plan({ ...requestOf(found, 'exec'), method: 'POST' }, core);
    const { resolvedRequest } = bounded;
    if (!isBounded(bounded) || !resolvedRequest) throw error;
    const ofProcess = {
      ...resolvedRequest,
      method: 'GET',
      scope: { ...resolvedRequest.scope, verb: 'process' },
    };
    return {
      resolvedRequest,
      ...bounded.streamed(await core.planner.plan(ofProcess).catch(() => undefined)),
    };
  }
}

async function allowSession({ caller, ref, replica }: PodCall, context: DecisionContext): Promise<Instance> {
  const object = await authorizeRead(caller, ref, context);
  checkMayCall(caller, 'portforward');
  await context.lookups.require(caller, ref, create('portforward'));
  context.transport.requireDirect('carries no raw TCP; port-forward');
  const described = { ref, object, contract: await findContract(ref, object, context) };
  findVerb(described.contract, undefined, 'portforward');
  if (isChosen(replica)) choosePod(await findPods(described, context), replica);
  return instanceOf(described, undefined, context);
}
