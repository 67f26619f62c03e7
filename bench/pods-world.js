// What the benchmark of `pods` runs on: bound namespaces with a Deployment in each, and gateways with the ready-made values.
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { parse } from 'yaml';
import { installChart } from '../test/support/cluster/chart.js';
import { POD_IP, pod } from '../test/support/cluster/cluster-world.js';
import { examplePath } from '../test/support/cluster/examples.js';
import { grant } from '../test/support/cluster/rbac.js';
import { deployment, pathOf, rulesFor } from '../test/support/cluster/workloads.js';
import { startGateway } from '../test/support/gateway/gateway.js';
import { service, slice } from '../test/support/gateway/manifests.js';
import { fill } from './fill.js';
import { onProxyCore } from './machine.js';

export const TENANT = 'tenant';

export const proxyCall = (cluster, namespace) => ({
  path: pathOf('deployments/shop/proxy/small', namespace),
  token: cluster.tokens[TENANT],
});

/** No controller runs, so each ReplicaSet and Pod is made here. The first namespace's also gets the agent's Service. */
export async function addWorkloads(cluster, namespaces, backend) {
  const containers = [{ name: 'app', image: 'shop', ports: [{ name: 'http', containerPort: backend.port }] }];
  const labels = { 'sluice.dev/suspend': 'true' };
  const deployments = namespaces.map((namespace) => deployment('shop', containers, { namespace, labels }));
  await fill(cluster, [...deployments, ...grant(TENANT, rulesFor(['proxy']))]);
  for (const each of deployments) {
    const { namespace } = each.metadata;
    const replicaSet = ownedBy(await cluster.get(each), { ...each, kind: 'ReplicaSet' });
    await cluster.apply([replicaSet]);
    const running = pod('shop', namespace, POD_IP, { containers });
    running.status.conditions = [{ type: 'Ready', status: 'True' }];
    await cluster.apply([ownedBy(await cluster.get(replicaSet), running)]);
  }
  const [first] = namespaces;
  await cluster.apply([service('shop-sluice', first), slice('shop', first, 'shop-sluice', backend)]);
}

function ownedBy({ apiVersion, kind, metadata: { name, uid } }, object) {
  const ownerReferences = [{ apiVersion, kind, name, uid, controller: true }];
  return { ...object, metadata: { ...object.metadata, labels: { app: 'shop' }, ownerReferences } };
}

/** With a file of config/examples/workloads, bound in each of the namespaces. */
export async function startWithValues(cluster, release, file, namespaces) {
  const { config } = parse(readFileSync(examplePath('workloads', file), 'utf8'), { merge: true });
  const { settings } = await installChart(cluster, release, {
    config: { ...config, aggregation: false },
    tls: { enabled: false },
    rbac: { namespaces },
  });
  return startGateway(settings, { launcher: onProxyCore });
}

/** How many connections a process has to the API server. */
export function apiConnections(pid, cluster) {
  const port = Number(new URL(cluster.url).port);
  const own = new Set(readdirSync(`/proc/${pid}/fd`).map((fd) => linkOf(`/proc/${pid}/fd/${fd}`)));
  const sockets = readFileSync(`/proc/${pid}/net/tcp`, 'utf8').trim().split('\n').slice(1);
  return sockets
    .map((line) => line.trim().split(/\s+/))
    .filter(
      (fields) => Number.parseInt(fields[2].split(':')[1], 16) === port && own.has(`socket:[${fields[9]}]`),
    ).length;
}

/** A descriptor may close after it was listed. */
function linkOf(path) {
  try {
    return readlinkSync(path);
  } catch {
    return undefined;
  }
}
