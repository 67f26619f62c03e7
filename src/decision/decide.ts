import type { Config } from '../config/load.js';
import { checkNotBlocked } from '../contract/block.js';
import type { Caller } from '../contract/caller.js';
import {
  checkInteractive,
  checkMethod,
  findVerb,
  GET_ONLY,
  type Verb,
  verbsOf,
} from '../contract/contract.js';
import { type Manifest, textAt } from '../contract/dot-path.js';
import { idleStatusOf } from '../contract/idle-state.js';
import { checkSelected } from '../contract/labels.js';
import { resolveMarker } from '../contract/marker.js';
import { checkMember, visibleStatus } from '../contract/members.js';
import type { ObjectRef } from '../contract/object-ref.js';
import { create, isRead } from '../contract/permission.js';
import { asPreviewed, checkGeneration, type Generation } from '../contract/preview.js';
import { Refusal } from '../contract/refusal.js';
import type { Route } from '../relay/route.js';
import { clock } from '../support/clock.js';
import type { ObjectRequest } from './access-request.js';
import { confineVerb, type Described, findContract } from './checks.js';
import { decideRoute, findState, withDestination } from './decide-route.js';
import type { RouteContext } from './find-route.js';
import { listReplicas } from './list-replicas.js';
import type { Lookups } from './lookups.js';
import type { Instance, Plan } from './plan.js';

export interface DecisionContext {
  readonly config: Config;
  readonly lookups: Lookups;
}

interface Allowed extends Described {
  readonly instance: Instance;
  /** Absent for the index. */
  readonly verb: Verb | undefined;
}

/** The checks that a request for an object passes, in order. Each throws a Refusal. `renew` decides again. */
export async function decide(
  request: ObjectRequest,
  context: DecisionContext & RouteContext,
  renew: () => Promise<Route>,
): Promise<Plan> {
  const allowed = await allow(request, context);
  const { instance, ref, object, verb } = allowed;
  if (!verb) {
    const replicas = await listReplicas(allowed, request.caller, context);
    return { type: 'index', instance, replicas, state: await findState(request, allowed, context) };
  }
  if (verb.type === 'status')
    return { type: 'status', instance, json: JSON.stringify(visibleStatus(ref, object)) };

  return decideRoute(request, { ...allowed, verb }, context, renew);
}

/** The same checks for an open stream, less the endpoints: it has its Pod, which may be draining by now. */
export async function recheck(request: ObjectRequest, context: DecisionContext): Promise<Instance> {
  const allowed = await allow(request, context);
  const { instance, verb } = allowed;
  if (!verb || verb.type === 'status') throw new Refusal(409, 'contract', 'the verb has changed');
  return withDestination(instance, await confineVerb(allowed, verb, context));
}

/** The object, if the caller may get it and the gateway serves it. */
export async function authorizeRead(
  caller: Caller,
  ref: ObjectRef,
  { lookups }: DecisionContext,
  generation?: Generation,
): Promise<Manifest> {
  const object = await lookups.object(caller, ref, generation);
  checkMember(ref, object);
  checkSelected(ref, object);
  checkNotBlocked(object);
  return object;
}

/** The checks that need no workload: the caller's rights, the contract and the method. */
export async function allow(request: ObjectRequest, context: DecisionContext): Promise<Allowed> {
  const { config, lookups } = context;
  const { caller, scope, method, upgrade } = request;
  const { ref, component, verb: verbName, preview } = scope;
  const require = (subresource: string): Promise<void> => lookups.require(caller, ref, create(subresource));

  // Authorize
  if (preview) await lookups.requireAccount(caller, Infinity);
  const generation = preview && 'epoch' in preview ? preview : undefined;
  const object = await authorizeRead(caller, ref, context, generation);
  if (generation) checkGeneration(generation, object);
  if (preview?.isShared) await require('share');
  const guardsWrites = config.authorization === 'subresource' && !isRead(method, upgrade);
  if (verbName === 'exec' || (verbName !== undefined && guardsWrites)) await require(verbName);

  // Contract
  const contract = await findContract(ref, object, context);
  if (verbName === undefined) verbsOf(contract, component);
  const declared = verbName === undefined ? undefined : findVerb(contract, component, verbName);
  const isProxied = config.kubernetes?.transport === 'apiserver';
  const verb = preview ? asPreviewed(scope, contract, object, isProxied) : declared;
  // Only the contract can tell that a verb is a tunnel.
  if (verb?.type === 'tunnel') await require('portforward');

  // Method
  if (verb?.type === 'exec' && upgrade !== undefined) checkInteractive(contract, verb, component);
  else checkMethod(verb ?? GET_ONLY, verbName ?? 'the index', method, upgrade);

  const uid = textAt(object, 'metadata.uid');
  const activity = resolveMarker(ref, object, contract);
  const idle = contract.idle && config.canSuspend ? idleStatusOf(object, contract.idle) : undefined;
  const instance = { ref, uid, seenAt: clock.now(), contract, activity, idle, verb: verbName };
  return { instance, ref, object, contract, verb };
}
