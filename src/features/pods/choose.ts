import { isPort } from '../../contract/names.js';
import { Refusal } from '../../contract/refusal.js';
import { OLDEST } from '../../core/confinement/replicas.js';
import { type Container, isReady, type Pod } from './pod.js';

const MAX_NAMED = 20;

/** The oldest that is ready, or else the newest. One that is being deleted comes last. `pods` are oldest first. */
export function defaultPod<Of extends Pod>(pods: readonly Of[]): Of | undefined {
  const staying = pods.filter(({ deletedAt }) => !deletedAt);
  return staying.find(isReady) ?? staying.at(-1) ?? pods.at(-1);
}

/** Whether the caller has named a Pod. */
export function isChosen(replica: string | undefined): replica is string {
  return replica !== undefined && replica !== OLDEST;
}

/** `replica` is an id or a Pod's name. Undefined only if none was named, and there is none. */
export function choosePod<Of extends Pod>(pods: readonly Of[], replica: string | undefined): Of | undefined {
  if (!isChosen(replica)) return defaultPod(pods);
  const found = pods.find(({ id }) => id === replica) ?? pods.find(({ name }) => name === replica);
  if (found) return found;
  const names = listOf(pods.map(({ id, name }) => `${id} (${name})`));
  throw new Refusal(404, 'confine', `there is no replica "${replica}" to call; there are: ${names}`);
}

export function chooseContainer(pod: Pod, name = pod.defaultContainer): Container {
  const found = pod.containers.find((container) => container.name === name);
  if (found) return found;
  const names = listOf(pod.containers.map((container) => container.name));
  throw new Refusal(400, 'contract', `Pod "${pod.name}" has no such container; choose one of: ${names}`);
}

/** Those of the containers that go on running, the default container's first. */
export function declaredPorts(pod: Pod): Container['ports'] {
  const lasting = pod.containers.filter(({ type, isSidecar }) => !type || isSidecar);
  const isDefault = ({ name }: Container): number => Number(name === pod.defaultContainer);
  return lasting.sort((a, b) => isDefault(b) - isDefault(a)).flatMap(({ ports }) => ports);
}

export function choosePort(pod: Pod, asked: number | undefined): number {
  if (asked !== undefined && !isPort(asked))
    throw new Refusal(400, 'parse', '?ports= must be one number, from 1 to 65535');
  const ports = declaredPorts(pod);
  const port = asked ?? (ports.find(({ name }) => name === 'http') ?? ports[0])?.port;
  if (port === undefined)
    throw new Refusal(409, 'confine', `no container of Pod "${pod.name}" declares a TCP port`);
  return port;
}

function listOf(names: readonly string[]): string {
  const more = names.length > MAX_NAMED ? ` and ${names.length - MAX_NAMED} more` : '';
  return (names.slice(0, MAX_NAMED).join(', ') || 'none') + more;
}
