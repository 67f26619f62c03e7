import type { Workload } from './input.js';
import {
  AGENT,
  companionName,
  hasAgent,
  isAddedProbe,
  kubectl,
  originalCommand,
  type Plan,
  patchCommand,
  patchOf,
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
  const instructions = [
    'This is a patch. Save it as FILE, and run:',
    patchCommand(workload),
    'A rollback to a revision with the agent needs the Secret. Once you will make none, run:',
    kubectl(workload, `delete service,secret ${companionName(workload)}`),
  ];
  return { objects: [patchOf(workload, null, spec)], instructions, warnings: [] };
}

/** `key` is the one by which Kubernetes merges that list. */
function deletions<Item extends { name: string }>(items: Item[], key: keyof Item): object[] | undefined {
  const own = items.filter(({ name }) => name === AGENT.name || name === TOKEN.name);
  return own.length > 0 ? own.map((item) => ({ [key]: item[key], $patch: 'delete' })) : undefined;
}
