import type { Contract, Verb, Verbs } from './contract.js';
import type { Subject } from './subject.js';

/** One verb of an index. */
export interface VerbSummary {
  methods: readonly string[];
  fromStatus?: boolean;
  stream?: boolean;
  upgrade?: boolean;
  tcp?: boolean;
  maxTimeoutSeconds?: number;
  maxOutputBytes?: number;
}

export interface ActivitySummary {
  /** Whether activity is written where a reaper can see it. If not, `reason` says why. */
  recorded: boolean;
  reason?: string;
  /** As far as the replica that answered knows. */
  lastActivity?: string;
  idleTimeoutSeconds?: number;
  idleDeadline?: string;
}

/** The answer to a GET of an instance's address: what it offers. */
export interface InstanceIndex {
  resource: string;
  namespace?: string;
  name: string;
  template?: string;
  verbs: Record<string, VerbSummary>;
  components: Record<string, { verbs: Record<string, VerbSummary> }>;
  activity: ActivitySummary;
}

export function indexOf(subject: Subject, contract: Contract, activity: ActivitySummary): InstanceIndex {
  const components = [...contract.components].map(([name, verbs]) => [name, { verbs: summarizeAll(verbs) }]);
  return {
    resource: subject.kind.resource,
    namespace: subject.namespace,
    name: subject.name,
    template: contract.template,
    verbs: summarizeAll(contract.verbs),
    components: Object.fromEntries(components),
    activity,
  };
}

function summarizeAll(verbs: Verbs): Record<string, VerbSummary> {
  return Object.fromEntries([...verbs].map(([name, verb]) => [name, summarize(verb)]));
}

function summarize(verb: Verb): VerbSummary {
  const { methods } = verb;
  if (verb.type === 'status') return { methods, fromStatus: true };
  if (verb.type === 'exec') {
    return { methods, maxTimeoutSeconds: verb.maxTimeoutSeconds, maxOutputBytes: verb.maxOutputBytes };
  }
  return { methods, stream: verb.stream, upgrade: verb.upgrade, tcp: verb.type === 'tunnel' };
}
