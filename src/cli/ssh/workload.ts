import type { Client } from '../../client/client.js';
import { findOffer } from '../../client/offers.js';
import type { InstanceRef } from '../../client/rest-client.js';
import type { InstanceIndex } from '../../protocol/index-document.js';
import type { Link } from './link.js';

/** Where the channels of one connection lead. */
export interface Workload {
  readonly client: Client;
  readonly ref: InstanceRef;
}

/** A shell, its files and its ports must be those of one Pod, so a connection keeps to the one that it begins with. */
export async function findWorkload(client: Client, ref: InstanceRef, link: Link): Promise<Workload> {
  const index = await client.describe(ref);
  // The Pods of a workload that is suspended, or waking, may be those that are ending.
  if (ref.replica || (index.state ?? 'running') !== 'running') return { client, ref };
  const { replica, count } = replicasIn(index, ref);
  if (count > 1) link.tell(`${ref.name} has ${count} replicas, and this connection keeps to ${replica}`);
  return { client, ref: count > 1 ? { ...ref, replica } : ref };
}

/** The replica in which a command would run, and how many there are. */
function replicasIn(index: InstanceIndex, ref: InstanceRef): { replica?: string | undefined; count: number } {
  try {
    const { component, summary } = findOffer(index, ref, 'exec');
    if (summary.pods)
      return { replica: index.pods?.find((pod) => pod.default)?.replica, count: index.pods?.length ?? 0 };
    const replicas = index.components[component ?? '']?.replicas ?? [];
    return { replica: replicas[0], count: replicas.length };
  } catch {
    // Files need no exec. A command will hear why there is none.
    return { count: 0 };
  }
}
