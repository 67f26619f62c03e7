import { findVerb, isOfPods, leadingVerb, verbsByComponent } from '../../contract/contract.js';
import { textAt } from '../../contract/dot-path.js';
import { Refusal } from '../../contract/refusal.js';
import type { Core } from '../../core/core.js';
import type { Allowed, DecisionContext } from '../../core/decision/context.js';
import { instanceOf, planVerb, settle } from '../../core/decision/decide.js';
import type { IdleState } from '../../protocol/index-document.js';
import { NeedsWake, wasWokenLately } from './needs-wake.js';
import { idleOf } from './policy.js';

/**
 * The probe throws the Refusal that a call would get now. It looks as the gateway, past the shared caches.
 * It authorizes no one: each waiting call is decided again afterwards.
 */
export function wakeProbe({ instance, request }: NeedsWake, { source, planner }: Core): () => Promise<void> {
  const nextContext = planner.uncachedContexts();
  const { ref, contract } = instance;
  return async () => {
    const object = await source.store.object(ref);
    if (!object || textAt(object, 'metadata.uid') !== instance.uid)
      throw new Refusal(409, 'authorize', 'the instance has been deleted or replaced');
    const context = nextContext();
    const described = { ref, object, contract };
    const settled = await settle(request, described, context);
    const verb = findVerb(settled.contract, settled.request.scope.component, request.scope.verb ?? '');
    const allowed = {
      verb,
      instance: instanceOf(described, instance.verb, context),
      ref,
      object,
      ...settled,
    };
    await planVerb(settled.request, allowed, context);
  };
}

/** For the index. A workload is waking until one of its verbs can be reached. */
export async function findState(allowed: Allowed, context: DecisionContext): Promise<IdleState | undefined> {
  const { request, instance, contract } = allowed;
  if (!idleOf(instance.contract).idle) return undefined;
  if (instance.idle?.suspension === 'suspended') return 'suspended';
  if (!wasWokenLately(instance)) return 'running';
  for (const [component, verbs] of verbsByComponent(contract)) {
    const verb = leadingVerb(verbs) ?? [...verbs.values()].find(isOfPods);
    if (!verb) continue;
    const ofComponent = { ...request, scope: { ...request.scope, component } };
    const outcome = await planVerb(ofComponent, { ...allowed, verb }, context).catch((error: unknown) => {
      if (error instanceof Refusal) return error;
      throw error;
    });
    if (!(outcome instanceof NeedsWake)) return 'running';
  }
  // So that the answer is not kept for long.
  context.lookups.dependencies.invalidateAll();
  return 'waking';
}
