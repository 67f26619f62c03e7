import { createInterface } from 'node:readline';
import { open, openWebSocket } from '../../net/http.js';
import { until } from '../../processes.js';
import { NAMESPACE } from './workloads.js';

const API = `/api/v1/namespaces/${NAMESPACE}`;

export const statusIn = ({ status }, name) =>
  [...(status.initContainerStatuses ?? []), ...(status.containerStatuses ?? [])].find(
    (it) => it.name === name,
  );

/** The suite's namespace, and the calls that its tests make there. */
export function suiteNamespace(getCluster, timeout) {
  /** Every version of every Pod and Event, so that no test misses a state that passes. */
  const seen = { pods: [], events: [] };
  const stopping = new AbortController();
  const asAdmin = () => ({ ca: getCluster().ca.cert, token: getCluster().tokens.admin });
  const wait = (check) => until(check, timeout);
  const get = (path) => open(getCluster().url, API + path, { signal: stopping.signal, ...asAdmin() });

  /** The API server ends a watch that falls behind, as one may on a busy machine. */
  async function watch(resource) {
    const from = seen[resource].at(-1)?.metadata.resourceVersion ?? 0;
    const input = await get(`/${resource}?watch=true&resourceVersion=${from}`);
    createInterface({ input })
      .on('line', (line) => seen[resource].push(JSON.parse(line).object))
      .on('error', () => {});
    input.on('end', () => watch(resource));
  }

  const namespace = {
    wait,
    get,
    cluster: getCluster,

    async start(workloads) {
      const cluster = getCluster();
      await cluster.apply([{ apiVersion: 'v1', kind: 'Namespace', metadata: { name: NAMESPACE } }]);
      await wait(async () => (await cluster.call('GET', `${API}/serviceaccounts/default`)).status === 200);
      await Promise.all(Object.keys(seen).map(watch));
      await cluster.apply(workloads);
    },

    async stop() {
      stopping.abort();
      await getCluster().mustCall('DELETE', API);
    },

    /** The first version of a Pod that passes `check`. A controller's Pod goes by the controller's name. */
    pod: (name, check) =>
      wait(() =>
        seen.pods.find((pod) => (pod.metadata.labels?.app ?? pod.metadata.name) === name && check(pod)),
      ),

    /** The first status of a container that passes `check`. */
    async container(pod, name, check) {
      return statusIn(
        await namespace.pod(pod, (it) => statusIn(it, name) && check(statusIn(it, name))),
        name,
      );
    },

    running: (pod, name) => namespace.container(pod, name, ({ state }) => state.running),

    event: (pod, check) =>
      wait(() => seen.events.find((event) => event.involvedObject.name === pod && check(event))),

    log: (pod, container, query) =>
      getCluster().call('GET', `${API}/pods/${pod}/log?${new URLSearchParams({ container, ...query })}`),

    /** Resolves with a container's log once it holds `text`. */
    logged: (pod, container, text) =>
      wait(async () => {
        const log = await namespace.log(pod, container);
        return log.status === 200 && log.text.includes(text) && log.text;
      }),

    kubectl: (args, options) => getCluster().kubectl(['-n', NAMESPACE, ...args], options),

    /** A WebSocket whose messages begin with a channel's number. */
    async channels(path, protocol) {
      const socket = await openWebSocket(getCluster().url, API + path, { protocols: protocol, ...asAdmin() });
      const bytes = (channel) =>
        Buffer.concat(socket.messages.filter(([first]) => first === channel).map((data) => data.subarray(1)));
      return {
        socket,
        bytes,
        text: (channel) => bytes(channel).toString(),
        send: (channel, data) => socket.send(Buffer.concat([Buffer.of(channel), Buffer.from(data)])),
      };
    },
  };
  return namespace;
}
