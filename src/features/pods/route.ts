import type { ExecVerb, ServiceVerb } from '../../contract/contract.js';
import { Refusal } from '../../contract/refusal.js';
import type { Instance } from '../../core/call/instance.js';
import { type Endpoint, kubeletEndpoint } from '../../core/confinement/endpoints.js';
import type { Allowed, DecisionContext } from '../../core/decision/context.js';
import { recoveryOf } from '../../core/decision/decide-route.js';
import type { Route } from '../../core/transport/route.js';
import { choosePod, isChosen } from './choose.js';
import { findPods, type OwnPod } from './find.js';
import { isFinished, type Pod } from './pod.js';

export type AllowedVerb = Allowed<ServiceVerb | ExecVerb>;

/** A verb that has found its Pod. */
export interface PodRoute {
  readonly instance: Instance;
  readonly pod: OwnPod;
  readonly route: Route;
}

/** The Pod that a call asks for, and those that it could have had instead. */
export interface Picked {
  readonly pod: OwnPod;
  readonly others: readonly OwnPod[];
}

export async function pickPod(allowed: AllowedVerb, context: DecisionContext): Promise<Picked> {
  const { replica } = allowed.request.scope;
  const all = await findPods(allowed, context);
  // After a wake, the Pods of before will not do.
  const isAfterWake = allowed.instance.isStarting && !isChosen(replica);
  const pods = isAfterWake ? all.filter((each) => !each.deletedAt && !isFinished(each)) : all;
  const pod = choosePod(pods, replica);
  if (!pod) throw new Refusal(503, 'confine', `"${allowed.ref.name}" has no Pod`);
  return { pod, others: isChosen(replica) ? [] : pods.filter((each) => each !== pod && !each.deletedAt) };
}

/** A route to the first of the endpoints. The others are for when that takes no connection. */
export function routeTo(
  { instance, verb }: AllowedVerb,
  pod: OwnPod,
  to: Pick<Route, 'endpoints' | 'servicePort' | 'otherReplicas'> & { readonly part: string | number },
  context: DecisionContext,
): PodRoute {
  const { endpoints, servicePort, otherReplicas, part } = to;
  const first = endpoints[0] as Endpoint;
  const route = {
    target: `${pod.namespace}/${pod.name}:${part}`,
    servicePort,
    token: undefined,
    endpoints,
    otherReplicas,
    next: () => first,
    ...recoveryOf(context),
  };
  return { instance: { destination: destinationOf(verb), ...instance }, pod, route };
}

/** `part` is a container's name, or a port. */
export async function routeToKubelet(
  allowed: AllowedVerb,
  { pod, others }: Picked,
  subresource: Parameters<typeof kubeletEndpoint>[1],
  part: string | number,
  context: DecisionContext,
): Promise<PodRoute> {
  const endpoints = [kubeletEndpoint(pod, subresource, await context.lookups.apiServerAccess())];
  const servicePort = typeof part === 'number' ? part : 0;
  return routeTo(allowed, pod, { endpoints, servicePort, otherReplicas: others.length, part }, context);
}

export function destinationOf({ type }: AllowedVerb['verb']): string {
  return `${type} pods`;
}

/** Callers try a 503 again. With the step `resolve`, a call that finds a suspended workload so also wakes it. */
export function notRunning(pod: Pod, message: string): Refusal {
  return new Refusal(isFinished(pod) && !pod.deletedAt ? 409 : 503, 'resolve', message);
}

/** For exec, and for loopback, where such a Pod may keep a port that takes commands. */
export function unsafeRefusal({ name, violation }: Pod): Refusal | undefined {
  const problem = `exec and loopback ports are refused in Pod "${name}", which could reach its node`;
  const cause = `${violation} fails the baseline Pod Security standard`;
  return violation ? new Refusal(409, 'confine', `${problem}: ${cause}`) : undefined;
}

export function checkBaseline(pod: Pod): void {
  const refusal = unsafeRefusal(pod);
  if (refusal) throw refusal;
}
