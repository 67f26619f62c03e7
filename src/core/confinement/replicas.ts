import { isObjectName } from '../../contract/names.js';
import { Refusal } from '../../contract/refusal.js';
import type { Endpoint } from './endpoints.js';

/** In place of an id: the replica that has been there longest. No id looks like it. */
export const OLDEST = 'oldest';

const REPLICA_ID = /^[0-9a-f]{10}$/;

/** The replica that a caller asks for, if any. With `pods`, that may be a Pod's name. */
export function parseReplica(header: string | undefined): string | undefined {
  if (header === undefined || isObjectName(header)) return header;
  throw notAnId();
}

/** Behind a Service, only an id will do. */
export function checkReplicaId(replica: string): void {
  if (replica !== OLDEST && !REPLICA_ID.test(replica)) throw notAnId();
}

function notAnId(): Refusal {
  return new Refusal(
    400,
    'parse',
    'Sluice-Replica must be one of the ids that the index lists as "replicas"',
  );
}

/** Every gateway arrives at the same order. */
export function oldestFirst(endpoints: readonly Endpoint[]): Endpoint[] {
  const rank = ({ replica }: Endpoint): string => `${replica?.createdAt} ${replica?.id}`;
  return endpoints.toSorted((a, b) => (rank(a) < rank(b) ? -1 : 1));
}

function idsOf(endpoints: readonly Endpoint[]): (string | undefined)[] {
  return [...new Set(oldestFirst(endpoints).map(({ replica }) => replica?.id))];
}

export function checkOneReplica(why: string, endpoints: readonly Endpoint[]): void {
  const ids = idsOf(endpoints);
  if (ids.length <= 1) return;
  const choice = `pick one with Sluice-Replica, or --replica: ${ids.join(', ')}`;
  throw new Refusal(409, 'confine', `${why}, but there are ${ids.length} replicas; ${choice}`);
}

export function noSuchReplica(id: string, endpoints: readonly Endpoint[]): Refusal {
  const ids = idsOf(endpoints);
  return new Refusal(
    404,
    'confine',
    `there is no replica "${id}" to call; there are: ${ids.join(', ') || 'none'}`,
  );
}
