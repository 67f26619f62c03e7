import { leadingVerb, verbsByComponent } from '../../contract/contract.js';
import { Refusal } from '../../contract/refusal.js';
import { oldestFirst } from '../../core/confinement/replicas.js';
import { resolveTarget } from '../../core/confinement/resolve.js';
import type { Described } from '../../core/decision/checks.js';
import type { DecisionContext } from '../../core/decision/context.js';

/** Ids, oldest first, by component. The object's own are under the empty name. */
export type ReplicaLists = ReadonlyMap<string, readonly string[]>;

/** For the index, which must be served whatever state the workload is in. Where it cannot tell, it leaves out. */
export async function listReplicas(
  described: Described,
  { transport, lookups }: DecisionContext,
): Promise<ReplicaLists> {
  const { ref, object, contract } = described;
  const lists = new Map<string, string[]>();
  if (!transport.isDirect) return lists;
  for (const [name = '', verbs] of verbsByComponent(contract)) {
    const verb = leadingVerb(verbs);
    if (!verb) continue;
    try {
      const target = resolveTarget(ref, object, contract, verb);
      const port = await lookups.servicePort(target);
      const endpoints = await lookups.confine(target.namespace, await lookups.candidates(target, port));
      lists.set(
        name,
        oldestFirst(endpoints).flatMap(({ replica }) => replica?.id ?? []),
      );
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
    }
  }
  return lists;
}
