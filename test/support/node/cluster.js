// A cluster whose one node is real. The control plane runs outside the guest, as in the other cluster tests.
import { readFileSync } from 'node:fs';
import { startCluster } from '../cluster/cluster.js';
import { findProgram, start, until, VERSION } from '../processes.js';
import { HOST_IP, makeNetwork, startGuest } from './guest.js';
import { busyboxImage, sluiceImage } from './images.js';
import { startRegistry } from './registry.js';
import { SLOW_START } from './slow-start.js';

export const REGISTRY = 'registry.example';
export const IMAGE = `${REGISTRY}/sluice-gateway:${VERSION}`;

const SERVICE_RANGE = '198.51.100.0/24';
const BOOT_MS = 300_000;
const NODE_PATH = '/api/v1/nodes/node';

async function startNode(cluster, images, { host, port }) {
  const removeNetwork = makeNetwork(SERVICE_RANGE);
  const registry = await startRegistry(images, HOST_IP);
  const admin = { token: cluster.tokens.admin };
  const scheduler = start(findProgram('kube-scheduler'), [
    `--kubeconfig=${cluster.kubeconfig(admin)}`,
    '--leader-elect=false',
    '--secure-port=0',
  ]);
  const kubeconfig = readFileSync(cluster.kubeconfig(admin, `https://${host}:${port}`));
  const guest = startGuest({ kubeconfig, ca: cluster.ca.cert, registry });

  const node = {
    /** The Pods, their events, and the end of the guest's console, to show when a test fails. */
    describe: async () =>
      `${await cluster.kubectl(['get', 'pods,events', '-A'])}\n${guest.stdout.slice(-4000)}${guest.stderr}`,
    async stop() {
      await Promise.all([guest.stop('SIGKILL'), scheduler.stop('SIGKILL')]);
      registry.stop();
      removeNetwork();
    },
  };
  await until(async () => {
    if (guest.child.exitCode !== null) throw new Error('the guest has stopped');
    const { json } = await cluster.call('GET', NODE_PATH);
    return json.status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True');
  }, BOOT_MS).catch(async (cause) => {
    await node.stop();
    throw new Error(`the node did not get ready:\n${guest.stdout}${guest.stderr}`, { cause });
  });
  // The controller that would do this also evicts the Pods of a node that is slow.
  await cluster.mustCall('PATCH', NODE_PATH, { spec: { taints: null } }, 'application/merge-patch+json');
  for (const object of SLOW_START)
    await cluster.kubectl(['create', '-f', '-'], { input: JSON.stringify(object) });
  return node;
}

/** As `startCluster`. The node can pull `busybox`, Sluice's `IMAGE`, and `images`, which images.js makes. */
export function startNodeCluster(users, { images, ...flags } = {}) {
  return startCluster(users, {
    startNode,
    images: {
      busybox: busyboxImage(),
      [IMAGE]: sluiceImage(),
      ...images,
    },
    'service-cluster-ip-range': SERVICE_RANGE,
    // Gives the Service `kubernetes` its endpoint.
    'endpoint-reconciler-type': 'lease',
    'feature-gates': 'MutatingAdmissionPolicy=true',
    'runtime-config': 'admissionregistration.k8s.io/v1beta1=true',
    ...flags,
  });
}
