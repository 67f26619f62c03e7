import type { Container, PodSpec, Probe } from './input.js';

export const PROBES = ['readinessProbe', 'livenessProbe', 'startupProbe'] as const;
/** What a mesh reads from the start of a port's name. */
const NAMED_PROTOCOL = /^(grpc-web|grpc|http2|https|http|tls|mongo|mysql|redis)(?:-|$)/;

export function probesOneOf(probe: Probe, ports: readonly number[]): boolean {
  return ports.some((port) => port === portOf(probe));
}

function portOf(probe: Probe): number | string | undefined {
  return (probe?.httpGet ?? probe?.tcpSocket)?.port;
}

export function declaredPort({ name, ports }: Container): number | undefined {
  const tcp = ports.filter(({ protocol }) => (protocol ?? 'TCP') === 'TCP');
  const port = tcp.length > 1 ? tcp.find((port) => port.name === 'http') : tcp[0];
  if (tcp.length > 1 && !port) {
    const numbers = tcp.map(({ containerPort }) => containerPort).join(', ');
    throw new Error(`container "${name}" has no port named http; pass --port with one of: ${numbers}`);
  }
  return port?.containerPort;
}

/**
 * The gateway's config knows the app's port as `http`, whatever it speaks. A mesh would believe that name,
 * but `appProtocol` comes before it. Any protocol passes as `tcp`.
 */
export function appServicePort({ ports }: Container, port: number): object {
  const name = ports.find((each) => each.containerPort === port && each.name)?.name ?? '';
  return { name: 'http', port, appProtocol: NAMED_PROTOCOL.exec(name)?.[1] ?? 'tcp' };
}

/** The first pair from `wanted` on that nothing in the Pod uses. `held` are those that the agent has now. */
export function freeAgentPorts(
  pod: PodSpec,
  appPort: number | undefined,
  wanted: readonly [number, number],
  held: readonly number[],
): [number, number] {
  const taken = [...pod.containers, ...pod.initContainers].flatMap((container) => [
    ...container.ports.map(({ containerPort }) => containerPort),
    ...PROBES.filter((name) => !probesOneOf(container[name], held)).map((name) => portOf(container[name])),
  ]);
  let [control, exec] = wanted;
  while ([appPort, ...taken].some((port) => port === control || port === exec))
    [control, exec] = [control + 2, exec + 2];
  return [control, exec];
}
