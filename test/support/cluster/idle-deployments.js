// Deployments that two gateway replicas suspend and wake.
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { slice } from '../gateway/manifests.js';
import { startWorkload } from '../gateway/workload.js';
import { open, send } from '../net/http.js';
import { until } from '../processes.js';
import { pathOf } from './cluster.js';
import { POD_IP, pod } from './cluster-world.js';
import { grant } from './rbac.js';

export const NAMESPACE = 'shop';
export const MAY_PATCH = { rbac: { patchEverywhere: true } };
const COLLECTION = `/apis/apps/v1/namespaces/${NAMESPACE}/deployments`;

export function idleSettings(idle) {
  const proxy = { serviceName: '{name}', port: 'http', methods: ['GET', 'POST'] };
  const kind = {
    group: 'apps',
    version: 'v1',
    resource: 'deployments',
    namespaced: true,
    runtimeNamespace: '{namespace}',
    dataPlane: { endpoints: { proxy, status: { fromStatus: true } } },
    idle: { suspend: { spec: { replicas: 0 } }, ...idle },
  };
  return { kinds: [kind] };
}

/** Alice may call every Deployment. Bob may only read them. */
export function tenants() {
  const read = { apiGroups: ['apps'], resources: ['deployments'], verbs: ['get', 'list'] };
  const write = { apiGroups: ['apps'], resources: ['deployments/proxy'], verbs: ['create'] };
  return [
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name: NAMESPACE } },
    ...grant('alice', [read, write]),
    ...grant('bob', [read]),
  ];
}

/** Makes a Deployment and its Service. */
export async function addDeployment(cluster, name, { replicas = 1, container, annotations } = {}) {
  const metadata = { name, namespace: NAMESPACE };
  const labels = { app: name };
  const containers = [{ name: 'app', image: 'app', ...container }];
  const template = { metadata: { labels }, spec: { containers, terminationGracePeriodSeconds: 1 } };
  const spec = { replicas, selector: { matchLabels: labels }, template };
  const deployment = {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { ...metadata, annotations },
    spec,
  };
  const ports = [{ name: 'http', port: 8080 }];
  const service = { apiVersion: 'v1', kind: 'Service', metadata, spec: { selector: labels, ports } };
  await cluster.apply([service, deployment]);

  const read = () => cluster.get(deployment);
  const annotation = async (key) => (await read()).metadata.annotations?.[`sluice.dev/${key}`];
  return {
    name,
    read,
    annotation,
    patch: (body) => cluster.mustCall('PATCH', pathOf(deployment), body, 'application/merge-patch+json'),
    /** Waits for a suspension, and gives its time. */
    suspended: async () =>
      Date.parse(JSON.parse(await until(() => sleep(150).then(() => annotation('suspended')))).at),
    call: (gateway, { rest = '/proxy/', ...options } = {}) =>
      send(
        gateway.url,
        `/apis/subresources.sluice.dev/v1alpha1/namespaces/${NAMESPACE}/deployments/${name}${rest}`,
        {
          token: cluster.tokens.alice,
          ...options,
        },
      ),
  };
}

/**
 * Stands in for the controllers and the kubelet, for more Deployments than could have real Pods. It is harsher than
 * they are: at zero replicas, the workload is gone at once, with any call that it was answering.
 */
export async function startScaler(cluster, { answerMs }) {
  const workloads = new Map();
  const queues = new Map();
  const failures = [];

  async function scaleUp(name, generation) {
    await scaler.mayStart(name);
    const workload = await startWorkload({ host: POD_IP, name });
    const { handle } = workload;
    workload.handle = (...args) => sleep(answerMs).then(() => handle(...args));
    workloads.set(name, workload);
    const targetRef = { kind: 'Pod', name: `${name}-${generation}`, namespace: NAMESPACE };
    await cluster.apply([
      pod(targetRef.name, NAMESPACE, POD_IP),
      slice(name, NAMESPACE, name, workload, { targetRef }),
    ]);
  }

  async function scaleDown(name) {
    const workload = workloads.get(name);
    workloads.delete(name);
    await workload.stop();
    await cluster.apply([{ ...slice(name, NAMESPACE, name, workload), endpoints: [] }]);
  }

  async function reconcile({ metadata: { name, generation }, spec }) {
    const isWanted = spec.replicas > 0;
    if (isWanted === workloads.has(name)) return;
    await (isWanted ? scaleUp(name, generation) : scaleDown(name));
    const status = { observedGeneration: generation };
    await cluster.mustCall(
      'PATCH',
      `${COLLECTION}/${name}/status`,
      { status },
      'application/merge-patch+json',
    );
  }

  const watch = await open(cluster.url, `${COLLECTION}?watch=true&resourceVersion=0`, {
    ca: cluster.ca.cert,
    token: cluster.tokens.admin,
  });
  const lines = createInterface({ input: watch }).on('error', () => {});
  lines.on('line', (line) => {
    const { type, object } = JSON.parse(line);
    if (type === 'ERROR') throw new Error(object.message);
    const { name } = object.metadata;
    const done = Promise.resolve(queues.get(name)).then(() => reconcile(object));
    queues.set(
      name,
      done.catch((error) => failures.push(error)),
    );
  });

  const scaler = {
    /** A test may replace it, to hold up a workload's start. */
    async mayStart() {},
    started: (name) => until(() => workloads.has(name), 20_000).then(() => queues.get(name)),
    async stop() {
      lines.close();
      watch.destroy();
      await Promise.all(queues.values());
      await Promise.all([...workloads.values()].map((workload) => workload.stop()));
      if (failures.length > 0) throw failures[0];
    },
  };
  return scaler;
}
