// A Pod's Events, in the shapes that the scheduler and the kubelet give them.
import { randomBytes } from 'node:crypto';

export const NODE_NAME = 'worker-1';
/** Probes run far more often here than on a real node. */
const MIN_REPEAT_MS = 2000;

const pathOf = ({ metadata }) => `/api/v1/namespaces/${metadata.namespace}/events`;

function eventOf({ metadata: { name, namespace, uid, resourceVersion } }, fieldPath) {
  return {
    metadata: { name: `${name}.${randomBytes(8).toString('hex')}` },
    involvedObject: { apiVersion: 'v1', kind: 'Pod', name, namespace, uid, resourceVersion, fieldPath },
  };
}

/** The scheduler uses the newer API, whose Events have no source, count or timestamps. */
export function recordScheduling(cluster, pod, outcome) {
  return cluster.call('POST', pathOf(pod), {
    ...eventOf(pod),
    ...outcome,
    eventTime: new Date().toISOString().replace('Z', '000Z'),
    reportingComponent: 'default-scheduler',
    reportingInstance: 'default-scheduler-control-plane',
  });
}

/** Gives `record(type, reason, message, fieldPath)`. A repeat raises the first Event's count. One that fails is lost. */
export function eventRecorder(cluster, pod) {
  const recorded = new Map();
  let queue = Promise.resolve();
  const send = (...args) => {
    queue = queue.then(() => cluster.call(...args)).catch(() => {});
  };
  return (type, reason, message, fieldPath) => {
    const key = JSON.stringify([reason, message, fieldPath]);
    const lastTimestamp = new Date().toISOString();
    const earlier = recorded.get(key);
    if (earlier) {
      if (reason === 'Unhealthy' && Date.now() - Date.parse(earlier.lastTimestamp) < MIN_REPEAT_MS) return;
      const patch = { count: earlier.count + 1, lastTimestamp };
      recorded.set(key, { ...earlier, ...patch });
      send('PATCH', `${pathOf(pod)}/${earlier.metadata.name}`, patch, 'application/merge-patch+json');
      return;
    }
    recorded.set(key, {
      ...eventOf(pod, fieldPath),
      type,
      reason,
      message,
      count: 1,
      firstTimestamp: lastTimestamp,
      lastTimestamp,
      source: { component: 'kubelet', host: NODE_NAME },
      reportingComponent: 'kubelet',
      reportingInstance: NODE_NAME,
    });
    send('POST', pathOf(pod), recorded.get(key));
  };
}
