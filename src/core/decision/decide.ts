import type { Caller } from '../../contract/caller.js';
import {
  alwaysNeedsRight,
  checkCall,
  findVerb,
  GET_ONLY,
  isOfPods,
  readsForWriters,
  type Verb,
  verbsOf,
} from '../../contract/contract.js';
import { type Manifest, textAt } from '../../contract/dot-path.js';
import { checkSelected } from '../../contract/labels.js';
import type { ObjectRef } from '../../contract/object-ref.js';
import { create, furtherRight, isRead } from '../../contract/permission.js';
import { Refusal } from '../../contract/refusal.js';
import { checkMayCall } from '../../contract/token-scope.js';
import { clock } from '../../support/clock.js';
import type { Instance } from '../call/instance.js';
import type { ObjectRequest } from '../call/object-request.js';
import type { Plan } from '../call/plan.js';
import { checkMember } from '../confinement/members.js';
import { confineVerb, type Described, findContract } from './checks.js';
import type { Allowed, DecisionContext, DecisionHooks, Settled, VerbPlanner } from './context.js';
import { withDestination } from './decide-route.js';

/** The checks that a request for an object passes, in order. Each throws a Refusal. */
export async function decide(request: ObjectRequest, context: DecisionContext): Promise<Plan> {
  const allowed = await allow(request, context);
  const plan = await planVerb(allowed.request, allowed, context);
  return allowed.request === request ? plan : { resolvedRequest: allowed.request, ...plan };
}

/** The same checks for an open stream, less the endpoints: it has its Pod, which may be draining by now. */
export async function recheck(request: ObjectRequest, context: DecisionContext): Promise<Instance> {
  const allowed = await allow(request, context);
  const { instance, verb } = allowed;
  if (!verb || verb.type === 'status') throw new Refusal(409, 'contract', 'the verb has changed');
  if (verb.isOfPods) return podHooksIn(context).recheck({ ...allowed, verb }, context);
  return withDestination(instance, await confineVerb(allowed, verb, context));
}

/** The checks that need no workload: the caller's rights, the contract and the method. */
export async function allow(asked: ObjectRequest, context: DecisionContext): Promise<Allowed> {
  const { config, lookups } = context;
  const { caller, method, upgrade } = asked;
  const { ref, verb: name, grant } = asked.scope;
  const require = (subresource: string): Promise<void> => lookups.require(caller, ref, create(subresource));

  // Authorize
  if (grant) await lookups.requireAccount(caller, Infinity);
  const object = await authorizeRead(caller, ref, context, grant?.generation);
  if (name !== undefined) checkMayCall(caller, name);
  grant?.check(object);
  for (const right of grant?.rights ?? []) await require(right);
  const guardsWrites = config.authorization === 'subresource' && !isRead(method, upgrade);
  if (name !== undefined && (guardsWrites || alwaysNeedsRight(name))) await require(name);

  // Contract
  const described = { ref, object, contract: await findContract(ref, object, context) };
  const { request, contract } = await settle(asked, described, context);
  const { component } = request.scope;
  if (name === undefined) verbsOf(contract, component);
  const declared = name === undefined ? undefined : findVerb(contract, component, name);
  const verb = grant ? grant.verbFor(request.scope, contract, object) : declared;
  const further = verb && furtherRight(name ?? '', verb, isRead(method, upgrade));
  if (further) await lookups.require(caller, ref, further);
  if (name && config.authorization === 'subresource' && readsForWriters(verb)) await require(name);

  // Method
  checkCall(contract, { component, verb: name ?? 'the index' }, verb ?? GET_ONLY, request);

  return { request, instance: instanceOf(described, name, context), ref, object, contract, verb };
}

export async function settle(
  request: ObjectRequest,
  described: Described,
  context: DecisionContext,
): Promise<Settled> {
  const { contract } = described;
  return contract.pods ? podHooksIn(context).settle(request, described, context) : { request, contract };
}

function podHooksIn({ hooks }: DecisionContext): NonNullable<DecisionHooks['pods']> {
  const found = hooks.find(({ pods }) => pods)?.pods;
  if (!found) throw new Refusal(501, 'contract', 'this gateway serves no pods');
  return found;
}

/** The object, if the caller may get it and the gateway serves it. */
export async function authorizeRead(
  caller: Caller,
  ref: ObjectRef,
  context: DecisionContext,
  generation?: string,
): Promise<Manifest> {
  const object = await context.lookups.object(caller, ref, generation);
  checkServed(ref, object, context);
  return object;
}

export function checkServed(
  ref: ObjectRef,
  object: Manifest,
  { hooks }: Pick<DecisionContext, 'hooks'>,
): void {
  checkMember(ref, object);
  checkSelected(ref, object);
  for (const each of hooks) each.checkObject?.(object);
}

export function instanceOf(
  { ref, object, contract }: Described,
  verb: string | undefined,
  { hooks }: DecisionContext,
): Instance {
  const instance = { ref, uid: textAt(object, 'metadata.uid'), seenAt: clock.now(), contract, verb };
  for (const each of hooks) each.inspect?.(instance, object);
  return instance;
}

/** The second half of a decision belongs to the feature that serves that type of verb. */
export async function planVerb(
  request: ObjectRequest,
  allowed: Allowed,
  context: DecisionContext,
): Promise<Plan> {
  const type = allowed.verb?.type ?? 'index';
  const planner = isOfPods(allowed.verb)
    ? podHooksIn(context).plan
    : context.hooks.find(({ verbs }) => verbs?.[type])?.verbs?.[type];
  if (!planner) throw new Refusal(501, 'contract', `this gateway serves no verb of the type "${type}"`);
  return (planner as VerbPlanner<Verb | undefined>)(request, allowed, context);
}
