import { Refusal } from '../../contract/refusal.js';
import type { Instance } from '../../core/call/instance.js';
import type { Plan } from '../../core/call/plan.js';
import type { Core } from '../../core/core.js';
import type { DecisionContext } from '../../core/decision/context.js';
import { checkedRoute } from '../../core/decision/decide-route.js';
import { bytesOfItem } from '../../sources/object-store.js';
import { execPartsOf, sessionPlan } from '../exec/index.js';
import { httpPlan } from '../proxy/index.js';
import { kubeletRunner, routeToExec } from './exec.js';
import { findPods } from './find.js';
import { logPlan, routeToLog } from './log.js';
import { allowLoopback, routeToHttp, routeToTcp, tcpPlan } from './ports.js';
import { type AllowedVerb, destinationOf, type PodRoute, unsafeRefusal } from './route.js';
import { runPlan } from './run.js';

/** Finishes the decision for one of the four verbs. */
export async function planVerb(allowed: AllowedVerb, context: DecisionContext, core: Core): Promise<Plan> {
  const { request, verb } = allowed;
  const isUpgrade = request.upgrade !== undefined;
  const checked = <Found extends PodRoute>(finding: Promise<Found>): Promise<Found> =>
    checkedRoute(request, allowed, context, finding);

  const keeping = ({ pod }: PodRoute, plan: Plan): Plan => ({ bytes: bytesOfItem(pod), ...plan });

  if (verb.type === 'exec') {
    const found = await checked(routeToExec(allowed, context));
    const target = { instance: found.instance, verb, route: found.route };
    return keeping(
      found,
      (isUpgrade ? sessionPlan : runPlan)(target, kubeletRunner(found, core), execPartsOf(core)),
    );
  }
  if (verb.type === 'tunnel') {
    const found = await checked(routeToTcp(allowed, context));
    return keeping(found, tcpPlan(found, request, verb, core));
  }
  if (verb.isLog) {
    const found = await checked(routeToLog(allowed, context));
    return keeping(found, logPlan(found, verb, core));
  }
  const { instance, route } = await checked(routeToHttp({ ...allowed, verb }, context));
  return httpPlan({ instance, verb, route }, isUpgrade, core);
}

/** A stream keeps its Pod, whichever is the default by now. That Pod must still be the object's. */
export async function recheck(allowed: AllowedVerb, context: DecisionContext): Promise<Instance> {
  const { instance, request, verb, ref } = allowed;
  const isLoopback = request.scope.pod?.isLoopback;
  if (isLoopback) await allowLoopback(allowed, "the port is not open at the Pod's address", context);
  const pods = await findPods(allowed, context);
  const refusals = new Map(
    pods.map((pod) => [pod.id, verb.type === 'exec' || isLoopback ? unsafeRefusal(pod) : undefined]),
  );
  return { destination: destinationOf(verb), refusalFor: refusalIn(refusals, ref.name), ...instance };
}

/** Apart, so that a stream keeps nothing else of its recheck. */
function refusalIn(refusals: ReadonlyMap<string, Refusal | undefined>, name: string): Instance['refusalFor'] {
  return (replica) =>
    refusals.has(replica)
      ? refusals.get(replica)
      : new Refusal(409, 'confine', `the Pod is gone, or no longer belongs to "${name}"`);
}
