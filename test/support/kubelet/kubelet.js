// A stand-in for the scheduler and the kubelet. Each Pod gets an address of its own. Each container gets its image's
// folders, its volumes, its user and a PID namespace. Init containers, readiness probes, restarts and graceful
// deletion work, with shorter waits than a kubelet's.
//
// It has no liveness or startup probes, limits, capabilities, DNS, Service IPs or `kubectl logs`.
import { setTimeout as sleep } from 'node:timers/promises';
import { RunningPod } from './pod.js';
import { makePodNetwork } from './sandbox.js';

const NODE = { apiVersion: 'v1', kind: 'Node', metadata: { name: 'node' } };
const POLL_MS = 150;

/** `images` maps each name that Pods use to an image, as kubelet-images.js makes them. */
export async function startKubelet(cluster, images, apiServer) {
  await makePodNetwork();
  await cluster.apply([NODE]);
  const env = { KUBERNETES_SERVICE_HOST: apiServer.host, KUBERNETES_SERVICE_PORT: apiServer.port };
  const pods = new Map();
  let isStopping = false;

  async function remove(running, graceSeconds) {
    await running.stop(graceSeconds);
    const { uid } = running.pod.metadata;
    await cluster
      .call('DELETE', running.path, { gracePeriodSeconds: 0, preconditions: { uid } })
      .catch(() => {});
    pods.delete(uid);
  }

  async function sync(items) {
    for (const pod of items) {
      const { uid, name, namespace, deletionTimestamp, deletionGracePeriodSeconds } = pod.metadata;
      if (!pod.spec.nodeName) {
        const binding = { metadata: { name }, target: { name: NODE.metadata.name } };
        await cluster
          .call('POST', `/api/v1/namespaces/${namespace}/pods/${name}/binding`, binding)
          .catch(() => {});
        continue;
      }
      if (!pods.has(uid)) pods.set(uid, new RunningPod(pod, { cluster, images, env }));
      const running = pods.get(uid);
      if (deletionTimestamp) running.removal ??= remove(running, deletionGracePeriodSeconds);
    }
    for (const [uid, running] of pods) {
      if (!items.some(({ metadata }) => metadata.uid === uid)) running.removal ??= remove(running, 0);
    }
  }

  const loop = (async () => {
    while (!isStopping) {
      // A test may have stopped the API server, and Pods run on through that.
      const list = await cluster.mustCall('GET', '/api/v1/pods').catch(() => {});
      if (list) await sync(list.items);
      await sleep(POLL_MS);
    }
  })();

  return {
    /** The Pods that run in a namespace, those that are ending too. */
    podsIn: (namespace) => [...pods.values()].filter(({ pod }) => pod.metadata.namespace === namespace),

    /** Each Pod's problem and logs, to show when a test fails. */
    describe: () =>
      [...pods.values()]
        .flatMap(({ path, problem, containers }) => [
          `${path} ${problem}`,
          ...Object.entries(containers).map(([name, { log }]) => `${name}: ${log().slice(-2000)}`),
        ])
        .join('\n'),

    async stop() {
      isStopping = true;
      await loop;
      await Promise.all([...pods.values()].map((running) => running.stop(0)));
    },
  };
}
