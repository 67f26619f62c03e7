import { Refusal } from '../../contract/refusal.js';
import type { Call } from '../../core/call/call.js';
import type { Plan } from '../../core/call/plan.js';
import type { Core } from '../../core/core.js';
import type { DecisionContext } from '../../core/decision/context.js';
import { Forward } from '../../core/relay/forward.js';
import { replicaHeaders } from '../../core/relay/notices.js';
import { isTrue } from '../../protocol/channels.js';
import { LOG_OPTIONS, LOG_OPTIONS_HEADER } from '../../protocol/log-options.js';
import { CONTAINER_HEADER } from '../../protocol/replicas.js';
import { logOptionsIn, PLAIN_TEXT } from '../proxy/index.js';
import { chooseContainer } from './choose.js';
import { confirmPod, headersOf, refusalOf } from './kubelet.js';
import { type AllowedVerb, type PodRoute, pickPod, routeToKubelet } from './route.js';
import { whyNotRunning } from './status.js';

const KNOWN_OPTIONS = [...LOG_OPTIONS, 'previous'].join();

export interface ContainerRoute extends PodRoute {
  readonly container: string;
}

export async function routeToLog(allowed: AllowedVerb, context: DecisionContext): Promise<ContainerRoute> {
  const picked = await pickPod(allowed, context);
  const { pod } = picked;
  const container = chooseContainer(pod, allowed.request.scope.pod?.container);
  if ((container.now?.state ?? 'waiting') === 'waiting' && !container.last) {
    const subject = `container "${container.name}" in pod "${pod.name}"`;
    throw new Refusal(400, 'resolve', `${subject} is waiting to start: ${whyNotRunning(pod, container)}`);
  }
  return {
    container: container.name,
    ...(await routeToKubelet(allowed, picked, 'log', container.name, context)),
  };
}

export function logPlan(target: ContainerRoute, verb: AllowedVerb['verb'], core: Core): Plan {
  const { instance, route } = target;
  return {
    type: 'stream',
    instance,
    verb,
    route,
    hasNoDeadline: true,
    serve: (call) => serveLog(call, target, core),
  };
}

async function serveLog(call: Call, target: ContainerRoute, core: Core): Promise<void> {
  const { route, container } = target;
  const { tail, query } = call.objectAddress;
  if (tail.length > 1) throw new Refusal(404, 'parse', "a Pod's log takes no path");
  if (call.head.bodyLength !== 0) throw new Refusal(400, 'parse', "a call for a Pod's log takes no body");
  const asked = new URLSearchParams(query);
  const options = logOptionsIn(asked);
  options.set('container', container);
  if (isTrue(asked.get('previous'))) options.set('previous', 'true');
  if (asked.get('stream')) options.set('stream', asked.get('stream') ?? '');

  await confirmPod(call, target, core);
  if (!call.isOpen) return;
  const headers = [...PLAIN_TEXT, LOG_OPTIONS_HEADER, KNOWN_OPTIONS, CONTAINER_HEADER, container];
  const forwarding = {
    // The call is for this Pod, and no other.
    route: { ...route, renew: async () => route },
    target: `?${options}`,
    headers: headersOf(call),
    isStream: true,
    timeoutSeconds: undefined,
    headTimeoutSeconds: options.has('follow') ? undefined : core.config.timeoutSeconds,
    refusalIn: (status: number, body: Buffer) => refusalOf(target, status, body),
    responseHeaders: () => [...headers, ...replicaHeaders(route)],
  };
  new Forward(call, forwarding, core.client).start();
}
