import type { RawHeaders } from '../../http/message.js';
import { REPLICA_HEADER } from '../../protocol/replicas.js';
import type { Route } from '../transport/route.js';

/** A header that kubectl prints. The text must be the gateway's own, with no quote in it. */
export function warning(text: string): RawHeaders {
  return ['Warning', `299 - "${text}"`];
}

/** Says which replica a call was kept to, and warns if its caller did not choose among several. */
export function replicaHeaders({ endpoints, otherReplicas }: Route): RawHeaders {
  const id = endpoints[0]?.replica?.id;
  if (otherReplicas === undefined || id === undefined) return [];
  const notice = `there are ${otherReplicas + 1} replicas, and this is only one of them, ${id}`;
  return [REPLICA_HEADER, id, ...(otherReplicas > 0 ? warning(notice) : [])];
}
