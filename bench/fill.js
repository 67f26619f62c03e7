// Fills a cluster with many new objects, several at a time.
import { dirname } from 'node:path/posix';
import { pathOf } from '../test/support/cluster/cluster.js';

const AT_ONCE = 32;

/** Creates the objects, with their statuses, after their namespaces. None of them may exist yet. */
export async function fill(cluster, objects) {
  const names = new Set(objects.map(({ metadata }) => metadata.namespace).filter(Boolean));
  const namespaces = [...names].map((name) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } }));
  await createAll(cluster, namespaces);
  await createAll(cluster, objects);
}

async function createAll(cluster, objects) {
  const queue = objects.values();
  const worker = async () => {
    for (const { status, ...object } of queue) {
      const path = pathOf(object);
      await cluster.mustCall('POST', dirname(path), object);
      if (status)
        await cluster.mustCall('PATCH', `${path}/status`, { status }, 'application/merge-patch+json');
    }
  };
  await Promise.all(Array.from({ length: AT_ONCE }, worker));
}
