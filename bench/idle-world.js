// What the benchmark of `idle` runs on: many Deployments that no one calls, one that is called, and gateways.
import { installChart } from '../test/support/cluster/chart.js';
import { pathOf } from '../test/support/cluster/cluster.js';
import { POD_IP, pod } from '../test/support/cluster/cluster-world.js';
import { grant } from '../test/support/cluster/rbac.js';
import { startGateway } from '../test/support/gateway/gateway.js';
import { controlToken, secret, service, slice } from '../test/support/gateway/manifests.js';
import { fill } from './fill.js';
import { onProxyCore } from './machine.js';

export const IDLE_OBJECTS = 5000;
const NAMESPACES = 50;
/** The running Deployment and its namespace. The backend checks the token against that part of the path. */
export const RUNNING = 'shop';
export const RUNNING_PATH = `/apis/subresources.sluice.dev/v1alpha1/namespaces/${RUNNING}/deployments/${RUNNING}/api/small`;

const selector = { 'sluice.dev/enabled': 'true' };
const KIND = {
  group: 'apps',
  version: 'v1',
  resource: 'deployments',
  namespaced: true,
  runtimeNamespace: '{namespace}',
  selector,
  dataPlane: { tokenSecretName: '{name}', endpoints: { api: { serviceName: '{name}', port: 'http' } } },
};

function deployment(name, namespace) {
  const labels = { app: name };
  const containers = [{ name: 'app', image: 'shop', ports: [{ name: 'http', containerPort: 8080 }] }];
  return {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name, namespace, labels: selector },
    spec: {
      replicas: 3,
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: { containers } },
    },
  };
}

export function addDeployments(cluster, backend) {
  return fill(cluster, [
    ...grant('reader', [{ apiGroups: ['apps'], resources: ['deployments'], verbs: ['get'] }], {
      name: 'apps',
    }),
    deployment(RUNNING, RUNNING),
    service(RUNNING, RUNNING),
    secret(RUNNING, RUNNING, controlToken(RUNNING)),
    pod(RUNNING, RUNNING, POD_IP),
    slice(RUNNING, RUNNING, RUNNING, backend),
    ...Array.from({ length: IDLE_OBJECTS }, (_, index) =>
      deployment(`app-${index}`, `team-${index % NAMESPACES}`),
    ),
  ]);
}

/** So that it is not counted among the suspensions once its load has ended. */
export function exemptRunning(cluster) {
  const patch = { metadata: { annotations: { 'sluice.dev/keep-awake': 'true' } } };
  return cluster.mustCall(
    'PATCH',
    pathOf(deployment(RUNNING, RUNNING)),
    patch,
    'application/merge-patch+json',
  );
}

/** Starts a gateway for each `idle` setting, all at once. Each has its own account, so that its calls can be told apart. */
export async function startGateways(cluster, idleSettings) {
  const charts = [];
  for (const [index, idle] of idleSettings.entries()) {
    const config = { aggregation: false, kinds: [{ ...KIND, idle }] };
    const values = {
      config,
      tls: { enabled: false },
      rbac: { activityResources: [], patchEverywhere: true },
    };
    charts.push(await installChart(cluster, `sluice-${index}`, values));
  }
  const start = async (chart) => ({
    ...(await startGateway(chart.settings, { launcher: onProxyCore })),
    chart,
  });
  return Promise.all(charts.map(start));
}
