import type { ServiceVerb } from '../../contract/contract.js';
import { create } from '../../contract/permission.js';
import { checkNotExhausted, messageOf, Refusal } from '../../contract/refusal.js';
import { mayCall } from '../../contract/token-scope.js';
import type { Call } from '../../core/call/call.js';
import type { ObjectRequest } from '../../core/call/object-request.js';
import type { Plan } from '../../core/call/plan.js';
import { type Endpoint, portEndpoint, withAuthority } from '../../core/confinement/endpoints.js';
import type { Core } from '../../core/core.js';
import type { DecisionContext } from '../../core/decision/context.js';
import type { ByteStream } from '../../http/byte-stream.js';
import { dialStream } from '../../http/client/dial.js';
import { failureOf } from '../../http/client/try-connect.js';
import { CHANNEL_PROTOCOL } from '../../protocol/tunnel.js';
import { clock } from '../../support/clock.js';
import { isTunnel, tunnelPlan } from '../tunnel/index.js';
import { choosePort, declaredPorts, isChosen } from './choose.js';
import type { OwnPod } from './find.js';
import { confirmPod, openChannels } from './kubelet.js';
import { LoopbackStream } from './loopback-stream.js';
import { isReady, type Pod } from './pod.js';
import {
  type AllowedVerb,
  checkBaseline,
  notRunning,
  type PodRoute,
  pickPod,
  routeTo,
  routeToKubelet,
} from './route.js';
import { statusOf } from './status.js';

const MAX_SPARE_PODS = 2;
/** After a wake, a port that is still closed this long after its Pod was ready may be one that listens on loopback. */
const LISTEN_WAIT_MS = 10_000;

/** For `proxy`. Unless a Pod was named, other ready ones stand by for a failed connect. */
export async function routeToHttp(
  allowed: AllowedVerb & { readonly verb: ServiceVerb },
  context: DecisionContext,
): Promise<PodRoute> {
  context.transport.requireDirect("reaches no Pod's port; pods.verbs: proxy");
  const { pod, others } = await pickPod(allowed, context);
  const port = choosePort(pod, undefined);
  const first = endpointOf(pod, port);
  await checkAwake(allowed, pod, first, Infinity, context);
  const spares = others
    .filter((each) => isReady(each) && declaredPorts(each).length > 0)
    .slice(0, MAX_SPARE_PODS)
    .flatMap((each) => portEndpoint(each, choosePort(each, undefined)) ?? []);
  const { authority } = allowed.verb;
  const endpoints = [first, ...spares].map((each) => (authority ? withAuthority(each, authority) : each));
  return routeTo(allowed, pod, { endpoints, servicePort: port, part: port }, context);
}

export async function routeToTcp(allowed: AllowedVerb, context: DecisionContext): Promise<PodRoute> {
  context.transport.requireDirect('carries no raw TCP; this verb');
  const options = allowed.request.scope.pod;
  const picked = await pickPod(allowed, context);
  const { pod } = picked;
  const port = choosePort(pod, options?.port);
  const endpoint = endpointOf(pod, port);
  if (!options?.isLoopback && declaredPorts(pod).some((each) => each.port === port)) {
    await checkAwake(allowed, pod, endpoint, LISTEN_WAIT_MS, context);
    return routeTo(allowed, pod, { endpoints: [endpoint], servicePort: port, part: port }, context);
  }
  const cause = options?.isLoopback
    ? `port ${port} is not reached at the Pod's address`
    : `no container declares port ${port}`;
  await allowLoopback(allowed, cause, context);
  await checkAwake(allowed, pod, endpoint, 0, context);
  checkBaseline(pod);
  return routeToKubelet(allowed, picked, 'portforward', port, context);
}

/** A port that the Pod keeps to itself is as open to a command in it, and to no one else. */
export async function allowLoopback(
  { request, ref, contract }: AllowedVerb,
  cause: string,
  { lookups }: DecisionContext,
): Promise<void> {
  const problem = `${cause}, and reaching the Pod's loopback needs exec`;
  if (!contract.pods?.verbs.has('exec'))
    throw new Refusal(403, 'contract', `${problem}, which is not among the pods.verbs of ${contract.owner}`);
  if (!mayCall(request.caller, 'exec'))
    throw new Refusal(403, 'authorize', `${problem}, which this Sluice token is not for`);
  await lookups.require(request.caller, ref, create('exec')).catch((error: unknown) => {
    const isDenial = error instanceof Refusal && error.code === 403;
    throw isDenial ? new Refusal(403, error.step, `${problem}: ${error.message}`) : error;
  });
}

export function tcpPlan(target: PodRoute, request: ObjectRequest, verb: ServiceVerb, core: Core): Plan {
  const { instance, pod, route } = target;
  const options = { port: route.servicePort, isLoopback: true };
  const ofLoopback = {
    ...request,
    scope: { ...request.scope, replica: pod.id, isReplicaOptional: false, pod: options },
  };
  if (route.next().type === 'direct')
    return tunnelPlan({ instance, verb, route }, (call) => dialPod(call, target, ofLoopback, core));
  return {
    resolvedRequest: ofLoopback,
    ...tunnelPlan({ instance, verb, route }, (call) => dialLoopback(call, target, core)),
  };
}

/** Only a refused connect shows that a port listens on loopback alone. A probe would be a connection that the app sees. */
async function dialPod(
  call: Call,
  { pod, route }: PodRoute,
  ofLoopback: ObjectRequest,
  core: Core,
): Promise<ByteStream | undefined> {
  call.replica = pod.id;
  try {
    return await dialStream(route.next(), call);
  } catch (error) {
    checkNotExhausted(error);
    if (failureOf(error) !== 'refused') {
      route.invalidate();
      const detail = `${route.next().origin}: ${messageOf(error)}`;
      throw new Refusal(502, 'relay', 'the workload accepts no connection', { detail });
    }
  }
  const plan = await core.planner.plan(ofLoopback);
  if (!call.isOpen || !isTunnel(plan)) return undefined;
  core.pipeline.replan(call, plan);
  return plan.connect(call);
}

async function dialLoopback(call: Call, target: PodRoute, core: Core): Promise<ByteStream> {
  const port = target.route.servicePort;
  checkBaseline(await confirmPod(call, target, core));
  return new LoopbackStream(await openChannels(call, target, `?ports=${port}`, CHANNEL_PROTOCOL, core), port);
}

function endpointOf(pod: OwnPod, port: number): Endpoint {
  if (pod.isHostNetwork)
    throw new Refusal(409, 'confine', `Pod "${pod.name}" has spec.hostNetwork, so its ports are its node's`);
  const endpoint = portEndpoint(pod, port);
  if (!endpoint) throw notRunning(pod, `Pod "${pod.name}" is not running: ${statusOf(pod)}`);
  return endpoint;
}

/** After a wake, a call waits for a Pod that is ready and, for `listenMs` from then, for its port to listen. */
async function checkAwake(
  { instance, request }: AllowedVerb,
  pod: Pod,
  endpoint: Endpoint,
  listenMs: number,
  { lookups }: DecisionContext,
): Promise<void> {
  if (!instance.isStarting || isChosen(request.scope.replica)) return;
  const ready = isReady(pod);
  if (!ready) throw notRunning(pod, `Pod "${pod.name}" is not ready: ${statusOf(pod)}`);
  const readyMs = Math.max(0, clock.wallTime() - Date.parse(ready.lastTransitionTime ?? pod.createdAt));
  if (readyMs < listenMs && !(await lookups.isListening(endpoint)))
    throw notRunning(pod, `Pod "${pod.name}" accepts no connection on port ${endpoint.port}`);
}
