// The one Node, and a scheduler that looks only at a Pod's nodeSelector.
import { NODE_NAME, recordScheduling } from './events.js';

const LABELS = { 'kubernetes.io/hostname': NODE_NAME, 'kubernetes.io/os': 'linux' };
const MERGE = 'application/merge-patch+json';
const NO_MATCH =
  "0/1 nodes are available: 1 node(s) didn't match Pod's node affinity/selector. no new claims to deallocate, preemption: 0/1 nodes are available: 1 Preemption is not helpful for scheduling.";

export async function registerNode(cluster, status) {
  const metadata = { name: NODE_NAME, labels: LABELS };
  const conditions = [{ type: 'Ready', status: 'True' }];
  await cluster.apply([{ apiVersion: 'v1', kind: 'Node', metadata, status: { conditions, ...status } }]);
  // A new Node is tainted as not ready, which keeps DaemonSets off it, and no controller here lifts that.
  await cluster.mustCall('PATCH', `/api/v1/nodes/${NODE_NAME}`, { spec: { taints: null } }, MERGE);
}

export async function schedule(cluster, pod) {
  const { name, namespace } = pod.metadata;
  const path = `/api/v1/namespaces/${namespace}/pods/${name}`;
  if (Object.entries(pod.spec.nodeSelector ?? {}).every(([key, value]) => LABELS[key] === value)) {
    await cluster.mustCall('POST', `${path}/binding`, { metadata: { name }, target: { name: NODE_NAME } });
    const message = `Successfully assigned ${namespace}/${name} to ${NODE_NAME}`;
    await recordScheduling(cluster, pod, { type: 'Normal', reason: 'Scheduled', action: 'Binding', message });
  } else if (!pod.status.conditions) {
    const message = NO_MATCH;
    const lastTransitionTime = new Date().toISOString();
    const conditions = [
      { type: 'PodScheduled', status: 'False', reason: 'Unschedulable', message, lastTransitionTime },
    ];
    await cluster.mustCall('PATCH', `${path}/status`, { status: { conditions } }, MERGE);
    await recordScheduling(cluster, pod, {
      type: 'Warning',
      reason: 'FailedScheduling',
      action: 'Scheduling',
      message,
    });
  }
}
