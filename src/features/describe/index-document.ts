import type { Verb, Verbs } from '../../contract/contract.js';
import type { Instance } from '../../core/call/instance.js';
import type { InstanceIndex, VerbSummary } from '../../protocol/index-document.js';
import type { IndexCheck } from './index-check.js';
import type { ReplicaLists } from './list-replicas.js';

/** What the contract says. Features then add to it. */
export function indexOf(
  { ref, contract }: Instance,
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
    };
  }
  return { methods, stream: verb.stream, upgrade: verb.upgrade, tcp: verb.type === 'tunnel' };
}
