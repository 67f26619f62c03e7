import {
  type Contract,
  leadingVerb,
  type Verb,
  type Verbs,
  verbsByComponent,
} from '../../contract/contract.js';
import type { ObjectRef } from '../../contract/object-ref.js';
import { Refusal } from '../../contract/refusal.js';
import { oldestFirst } from '../../core/confinement/replicas.js';
import { resolveTarget } from '../../core/confinement/resolve.js';
import type { Described } from '../../core/decision/checks.js';
import type { DecisionContext } from '../../core/decision/context.js';
import type { InstanceIndex, VerbSummary } from '../../protocol/index-document.js';
import type { IndexCheck } from './index-check.js';

/** Ids, oldest first, by component. The object's own are under the empty name. */
type ReplicaLists = ReadonlyMap<string, readonly string[]>;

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
    if (!verb || verb.isOfPods) continue;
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

/** What the contract says. Features then add to it. */
export function indexOf(
  ref: ObjectRef,
  contract: Contract,
  replicas: ReplicaLists,
  check?: IndexCheck,
): InstanceIndex {
  const summarizeAll = (verbs: Verbs, component?: string): Record<string, VerbSummary> =>
    Object.fromEntries(
      [...verbs].map(([name, verb]) => [
        name,
        { ...summarize(verb), check: check?.resultOf(component, name) },
      ]),
    );
  const components = [...contract.components].map(([name, verbs]) => [
    name,
    { verbs: summarizeAll(verbs, name), replicas: replicas.get(name) },
  ]);
  return {
    resource: ref.kind.resource,
    namespace: ref.namespace,
    name: ref.name,
    template: contract.template,
    verbs: summarizeAll(contract.verbs),
    components: Object.fromEntries(components),
    replicas: replicas.get(''),
    activity: { recorded: false },
  };
}

function summarize(verb: Verb): VerbSummary {
  const { methods } = verb;
  if (verb.type === 'status') return { methods, fromStatus: true };
  if (verb.type === 'exec') {
    return {
      methods,
      maxTimeoutSeconds: verb.maxTimeoutSeconds,
      maxOutputBytes: verb.maxOutputBytes,
      interactive: verb.isInteractive,
      pods: verb.isOfPods,
    };
  }
  return {
    methods,
    stream: verb.stream,
    upgrade: verb.upgrade,
    tcp: verb.type === 'tunnel',
    files: verb.type === 'files' || undefined,
    pods: verb.isOfPods,
  };
}
