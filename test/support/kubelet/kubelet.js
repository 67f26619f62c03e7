// A stand-in for the scheduler and the kubelet. Each Pod gets an address of its own. Each container gets its image's
// folders, its volumes, its user and a PID namespace. Init containers, sidecars, readiness probes, restarts and
// graceful deletion work, with shorter waits than a kubelet's. It reports statuses and Events, and serves logs, exec
// and port-forward, and node ports. suite.js holds all this to what a real node does.
//
// It has no liveness or startup probes, ephemeral containers, attach, limits, capabilities, DNS or cluster IPs.
// A termination message is read only from /dev/termination-log.
import { setTimeout as sleep } from 'node:timers/promises';
import { NODE_NAME } from './events.js';
import { RunningPod } from './pod.js';
import { makePodNetwork, NODE_IP } from './sandbox.js';
import { registerNode, schedule } from './scheduler.js';
import { startKubeletServer } from './server.js';
import { ExposedServices } from './services.js';

const POLL_MS = 150;

/** `images` maps each name that Pods use to an image, as images.js makes them. */
export async function startKubelet(cluster, images, apiServer) {
  await makePodNetwork();
  const env = { KUBERNETES_SERVICE_HOST: apiServer.host, KUBERNETES_SERVICE_PORT: apiServer.port };
  const pods = new Map();
  const podsIn = (namespace) => [...pods.values()].filter(({ pod }) => pod.metadata.namespace === namespace);
  const server = await startKubeletServer(NODE_IP, (namespace, name) =>
    podsIn(namespace).findLast(({ pod }) => pod.metadata.name === name),
  );
  await registerNode(cluster, server.status);
  const services = new ExposedServices(cluster);
  let isStopping = false;

  async function remove(running, graceSeconds) {
    await running.stop(graceSeconds);
    const { uid } = running.pod.metadata;
    await cluster
      .call('DELETE', running.path, { gracePeriodSeconds: 0, preconditions: { uid } })
      .catch(() => (running.removal = undefined));
  }

  async function sync(items) {
    for (const pod of items) {
      const { uid, deletionTimestamp, deletionGracePeriodSeconds } = pod.metadata;
      if (!pod.spec.nodeName) await schedule(cluster, pod).catch(() => {});
      if (pod.spec.nodeName !== NODE_NAME) continue;
      if (!pods.has(uid)) pods.set(uid, new RunningPod(pod, { cluster, images, env }));
      const running = pods.get(uid);
      void running.report();
      if (deletionTimestamp) running.removal ??= remove(running, deletionGracePeriodSeconds);
    }
    // A Pod is kept while a finalizer holds its object, or else it would be started again.
    for (const [uid, running] of pods) {
      if (items.some(({ metadata }) => metadata.uid === uid)) continue;
      running.removal ??= running.stop(0);
      void running.removal.then(() => pods.delete(uid));
    }
  }

  const loop = (async () => {
    while (!isStopping) {
      // A test may have stopped the API server, and Pods run on through that.
      const list = await cluster.mustCall('GET', '/api/v1/pods').catch(() => {});
      if (list) await sync(list.items);
      await services.sync().catch(() => {});
      await sleep(POLL_MS);
    }
  })();

  return {
    /** The Pods that run in a namespace, those that are ending too. */
    podsIn,

    /** Each Pod's problem and logs, to show when a test fails. */
    describe: () =>
      [...pods.values()]
        .flatMap(({ path, problem, inits, apps, containers }) => [
          `${path} ${problem}`,
          ...[...inits, ...apps].map(({ status }) => `${status.name}: ${JSON.stringify(status.state)}`),
          ...Object.entries(containers).map(([name, { log }]) => `${name}: ${log().slice(-2000)}`),
        ])
        .join('\n'),

    async stop() {
      isStopping = true;
      await loop;
      services.stop();
      await Promise.all([...pods.values()].map((running) => running.stop(0)));
      await server.stop();
    },
  };
}
