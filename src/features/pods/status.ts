import type { IndexedContainer, IndexedPod } from '../../protocol/index-document.js';
import { defaultPod } from './choose.js';
import { type Container, isFinished, isReady, type Pod, type Run } from './pod.js';

/** One word for how a Pod is doing, in the terms of `kubectl get pods`. */
export function statusOf(pod: Pod): string {
  if (pod.deletedAt && !isFinished(pod)) return 'Terminating';
  if (pod.reason) return pod.reason;
  const inits = pod.containers.filter(({ type }) => type === 'init');
  const isInitialized = pod.conditions.some(
    ({ type, status }) => type === 'Initialized' && status === 'True',
  );
  const pending = isInitialized ? -1 : inits.findIndex((container) => !isPast(container));
  const init = inits[pending]?.now;
  if (init) return `Init:${troubleOf(init) ?? `${pending}/${inits.length}`}`;

  const runs = pod.containers.flatMap(({ type, now }) => (type ? [] : (now ?? [])));
  const reasons = runs.flatMap((run) => troubleOf(run) ?? run.reason ?? []);
  const trouble = reasons.find((reason) => reason !== 'Completed');
  if (trouble || !runs.some(({ state }) => state === 'running')) return trouble ?? reasons[0] ?? pod.phase;
  return reasons.length > 0 && !isReady(pod) ? 'NotReady' : pod.phase;
}

/** Whether the next container need not wait for this init container. */
function isPast({ isSidecar, now }: Container): boolean {
  return isSidecar ? now?.state === 'running' : now?.exitCode === 0;
}

function troubleOf({ reason, exitCode }: Run): string | undefined {
  if (exitCode) return reason ?? `ExitCode:${exitCode}`;
  return reason === 'PodInitializing' ? undefined : reason;
}

/** Why a container is not running, as the end of a sentence. */
export function whyNotRunning(pod: Pod, { now }: Container): string {
  const message = now?.message ?? messageOf(pod);
  return `${now?.reason ?? statusOf(pod)}${message ? `: ${message}` : ''}`;
}

function messageOf({ message, conditions }: Pod): string | undefined {
  return (
    message ?? conditions.find(({ type, status }) => type === 'PodScheduled' && status === 'False')?.message
  );
}

export function indexedPods(pods: readonly Pod[]): IndexedPod[] {
  const chosen = defaultPod(pods);
  return pods.map((pod) => ({
    name: pod.name,
    replica: pod.id,
    createdAt: pod.createdAt,
    ready: isReady(pod) !== undefined,
    status: statusOf(pod),
    message: messageOf(pod),
    default: pod === chosen || undefined,
    defaultContainer: pod.defaultContainer,
    containers: pod.containers.map((container) => indexedContainer(pod, container)),
  }));
}

function indexedContainer(pod: Pod, container: Container): IndexedContainer {
  const { name, type, now, last, restarts, ports } = container;
  const { state = 'waiting', reason, message, exitCode = last?.exitCode } = now ?? {};
  const finished = (!pod.deletedAt && (isFinished(pod) || hasRunItsCourse(pod, container))) || undefined;
  return { name, type, state, reason, message, exitCode, restarts, finished, ports };
}

function hasRunItsCourse({ restartPolicy }: Pod, { type, isSidecar, now }: Container): boolean {
  if (now?.state !== 'terminated' || isSidecar) return false;
  if (type === 'ephemeral' || restartPolicy === 'Never') return true;
  return now.exitCode === 0 && (type === 'init' || restartPolicy === 'OnFailure');
}
