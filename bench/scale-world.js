// What the benchmark of scale runs on: many Instances, their callers, and gateways.
import { readFileSync } from 'node:fs';
import { installChart } from '../test/support/cluster/chart.js';
import { POD_IP, pod, runtimeObject } from '../test/support/cluster/cluster-world.js';
import { binding } from '../test/support/cluster/rbac.js';
import { startGateway } from '../test/support/gateway/gateway.js';
import { instanceWithRuntime, template } from '../test/support/gateway/manifests.js';
import { send } from '../test/support/net/http.js';
import { until } from '../test/support/processes.js';
import { fill } from './fill.js';
import { onProxyCore } from './machine.js';

const IDLE_TIMEOUT_SECONDS = 1800;
/** Beside the connections to Pods: callers, the API server, and Node's own. */
const SPARE_DESCRIPTORS = 2000;

export function assertEnoughDescriptors(instances) {
  const limit = Number(/Max open files\s+(\d+)/.exec(readFileSync('/proc/self/limits', 'utf8'))[1]);
  const needed = instances + SPARE_DESCRIPTORS;
  if (limit < needed) throw new Error(`Each Pod has a connection, so this needs \`ulimit -n ${needed}\`.`);
}

function objectsOf(name, backend) {
  const namespace = `sluice-${name}`;
  const [instance, service, secret, slice] = instanceWithRuntime(name, namespace, [backend]);
  // The cluster has addresses for only 254 Services.
  service.spec.clusterIP = 'None';
  const workload = pod(slice.metadata.name, namespace, POD_IP);
  return [instance, service, secret, slice, workload, runtimeObject(name, namespace)];
}

export async function addInstances(cluster, count, backend) {
  await cluster.apply([
    template('app', { development: { idleTimeoutSeconds: IDLE_TIMEOUT_SECONDS } }),
    binding('tenants', 'reader', { subjectKind: 'Group' }),
  ]);
  await fill(cluster, Array.from({ length: count }, (_, index) => objectsOf(`app-${index}`, backend)).flat());
}

/** Starts a gateway with the chart's rights and an account of its own, and times its start. */
export async function startReplica(cluster, release, config) {
  const chart = await installChart(cluster, release, {
    config: { aggregation: false, ...config },
    tls: { enabled: false },
    rbac: { activityResources: ['apps'] },
  });
  const startedAt = performance.now();
  const gateway = await startGateway(chart.settings, { launcher: onProxyCore });
  const secondsUntil = async (check) => {
    await until(check, 120_000);
    return (performance.now() - startedAt) / 1000;
  };
  const admin = (path) => send(gateway.adminUrl, path);
  const readySeconds = await secondsUntil(async () => (await admin('/readyz')).status === 200);
  const liveSeconds = await secondsUntil(
    async () => !/^sluice_watch_live\{.*\} 0$/m.test((await admin('/metrics')).text),
  );
  return Object.assign(gateway, { chart, readySeconds, liveSeconds });
}
