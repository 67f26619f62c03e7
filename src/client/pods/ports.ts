import type { IndexedContainer, IndexedPod, InstanceIndex } from '../../protocol/index-document.js';
import { PLAIN_PROTOCOL } from '../../protocol/tunnel.js';
import type { Located } from '../offers.js';
import type { PortForwardOptions } from '../port-forward.js';
import type { InstanceRef, RestClient } from '../rest-client.js';

/** The Pod's port that a forward leads to. It is chosen once, so that every connection has the same. */
export async function remotePortOf(
  gateway: RestClient,
  { ref, verb }: Located,
  index: InstanceIndex,
  { port: localPort, remotePort }: PortForwardOptions,
): Promise<number> {
  if (typeof remotePort === 'number') return remotePort;
  const pod = podIn(index, ref) ?? (await wakePod(gateway, ref, verb));
  const ports = declaredPorts(pod);
  const named = (wanted: string) => ports.find(({ name }) => name === wanted);
  const found =
    remotePort === undefined
      ? (ports.find(({ port }) => port === localPort) ?? named('http') ?? ports[0])
      : named(remotePort);
  if (found) return found.port;
  if (ports.length === 0)
    throw new Error(`Pod "${pod.name}" declares no port; give the remote one as a number, as in 8080:80`);
  const declared = ports.map(({ name, port }) => (name ? `${port} (${name})` : port)).join(', ');
  throw new Error(`Pod "${pod.name}" has no port named "${remotePort}"; it declares ${declared}`);
}

function podIn({ pods }: InstanceIndex, { replica }: InstanceRef): IndexedPod | undefined {
  return pods?.find((pod) =>
    replica === undefined ? pod.default : [pod.replica, pod.name].includes(replica),
  );
}

/** With no Pod listed, a tunnel either wakes one, or is refused with the reason why there is none. */
async function wakePod(gateway: RestClient, ref: InstanceRef, verb: string): Promise<IndexedPod> {
  const refusal = await gateway
    .webSocket(ref, verb, { protocol: PLAIN_PROTOCOL, onOpen: (webSocket) => webSocket.terminate() })
    .catch((error: unknown) => error);
  const pod = podIn(await gateway.json({ ...ref, replica: undefined }, ''), ref);
  if (pod) return pod;
  throw refusal ?? new Error(`${ref.name} lists no Pod yet; give the remote port as a number, as in 8080:80`);
}

/** As the gateway orders them: the default container's first. */
function declaredPorts({ containers, defaultContainer }: IndexedPod): IndexedContainer['ports'] {
  const isDefault = ({ name }: IndexedContainer): number => Number(name === defaultContainer);
  return containers
    .filter(({ type, state }) => !type || (type === 'init' && state === 'running'))
    .sort((a, b) => isDefault(b) - isDefault(a))
    .flatMap(({ ports }) => ports);
}
