import type { Workload } from './input.js';
import {
  AGENT,
  companionName,
  ENABLED_LABEL,
  hasAgent,
  isAddedProbe,
  kubectl,
  OWNER_LABEL,
  originalCommand,
  type Plan,
  patchCommand,
  RECORD_ANNOTATION,
  recordOf,
  TOKEN,
} from './marks.js';
import { PROBES, probesOneOf } from './ports.js';
import { restoredResources } from './resources.js';

/** The patch that takes out what `inject` put in, and keeps every change that was made since. */
export function planRemoval(workload: Workload): Plan {
  const { kind, metadata } = workload;
  const pod = workload.spec.template.spec;
  const container = pod.containers.find(hasAgent);
  if (!container) throw new Error(`${kind} "${metadata.name}" does not have the agent`);
  const record = recordOf(workload);
  const command = originalCommand(container, record);
  // Whoever wrote it, a probe of the agent would fail from now on.
  const probes = PROBES.filter(
    (name) => isAddedProbe(container[name]) || probesOneOf(container[name], record.agentPorts),
  );

  const spec = {
    initContainers: deletions(pod.initContainers, 'name'),
    containers: [
      {
        name: container.name,
        command: command.length > 0 ? command : null,
        volumeMounts: deletions(container.volumeMounts, 'mountPath'),
        resources: record.resources && restoredResources(container.resources, record.resources),
        ...Object.fromEntries(probes.map((name) => [name, null])),
      },
    ],
    volumes: deletions(pod.volumes, 'name'),
    resources: record.podResources && restoredResources(pod.resources, record.podResources),
  };
  const marks = { labels: { [OWNER_LABEL]: null }, annotations: { [RECORD_ANNOTATION]: null } };
  const patch = {
    apiVersion: 'apps/v1',
    kind,
    metadata: { name: metadata.name, namespace: metadata.namespace, labels: { [ENABLED_LABEL]: null } },
    spec: { template: { metadata: marks, spec } },
  };
  const instructions = [
    'This is a patch. Save it as FILE, and run:',
    patchCommand(workload),
    'A rollback to a revision with the agent needs the Secret. Once you will make none, run:',
    kubectl(workload, `delete service,secret ${companionName(workload)}`),
  ];
  return { objects: [patch], instructions, warnings: [] };
}

/** `key` is the one by which Kubernetes merges that list. */
function deletions<Item extends { name: string }>(items: Item[], key: keyof Item): object[] | undefined {
  const own = items.filter(({ name }) => name === AGENT.name || name === TOKEN.name);
  return own.length > 0 ? own.map((item) => ({ [key]: item[key], $patch: 'delete' })) : undefined;
}
