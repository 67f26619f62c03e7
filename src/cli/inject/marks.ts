// What an injection leaves in a workload, by which a later run finds it.

import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { jsonIn, type Manifest } from '../../contract/dot-path.js';
import { TOKEN_MOUNT } from '../../protocol/injection.js';
import type { Container, Probe, Workload } from './input.js';

/** On the Pods, the Service and the Secret. Its value is the workload's name. */
export const OWNER_LABEL = 'sluice.dev/deployment';
const ENABLED_LABEL = 'sluice.dev/enabled';
/** On the Pod template, so that a rollback takes it along. */
const RECORD_ANNOTATION = 'sluice.dev/injected';

export const AGENT = { name: 'sluice-agent', mountPath: '/sluice', readOnly: true };
export const TOKEN = { name: 'sluice-token', mountPath: TOKEN_MOUNT, readOnly: true };

// tini is PID 1, to reap orphans. Node starts with none of the app's variables and through its own loader,
// so neither NODE_OPTIONS nor the image's C library matters.
export const LAUNCHER = `/sluice/bin/tini -s -- /sluice/bin/env -i SLUICE_AGENT_ENV=parent
  /sluice/lib/ld.so --library-path /sluice/lib /sluice/bin/node /sluice/dist/cli.js agent`.split(/\s+/);

const BUSYBOX = '/sluice/bin/busybox';

/** Asks the agent whether the app runs. It passes where no agent was started, as after a deploy that put the old command back. */
export function probeCommand(port: number): string[] {
  const hasNoAgent = `! ${BUSYBOX} grep -qs 'SLUICE_AGENT_EN[V]' /proc/[0-9]*/cmdline`;
  return [
    BUSYBOX,
    'sh',
    '-c',
    `${hasNoAgent} || ${BUSYBOX} wget -q -Y off -O /dev/null http://127.0.0.1:${port}/runningz`,
  ];
}

export function isAddedProbe(probe: Probe): boolean {
  return probe?.exec?.command?.[0] === BUSYBOX;
}

const change = <Value extends z.ZodType>(value: Value) => z.object({ from: value, to: value });
const changedAmounts = z.record(z.string(), change(z.union([z.string(), z.number()]))).optional();

const recordSchema = z.object({
  /** The UID of the workload that the Secret goes with. */
  owner: z.string().optional(),
  agentPorts: z.tuple([z.int(), z.int()]).default([7070, 7071]),
  /** The workload was served before it had the agent, and stays so without. */
  wasEnabled: z.literal(true).optional(),
  /** What `--port` said. */
  appPort: z.int().optional(),
  command: change(z.array(z.string())).optional(),
  /** By such keys as `limits.memory`. */
  resources: changedAmounts,
  podResources: changedAmounts,
});

/** A change holds what it replaced and what it wrote, so that a value which someone has set since is left alone. */
export type InjectionRecord = z.output<typeof recordSchema>;

/** What `inject` prints. */
export interface Plan {
  /** A strategic merge patch of the workload, and then any new objects. */
  readonly objects: readonly Manifest[];
  readonly instructions: readonly string[];
  readonly warnings: readonly string[];
}

export function recordOf({ spec }: Workload): InjectionRecord {
  const text = spec.template.metadata?.annotations?.[RECORD_ANNOTATION] ?? '{}';
  const { data } = recordSchema.safeParse(jsonIn(String(text)));
  if (!data) throw new Error(`the Pod template's annotation ${RECORD_ANNOTATION} is damaged; delete it`);
  return data;
}

export function isEnabled({ metadata }: Workload): boolean {
  return metadata.labels?.[ENABLED_LABEL] === 'true';
}

/** By its token, which stays when a later `kubectl apply` puts the original command back. */
export function hasAgent({ volumeMounts }: Container): boolean {
  return volumeMounts.some(({ name, mountPath }) => name === TOKEN.name && mountPath === TOKEN.mountPath);
}

/** The container's `command`, less the agent if it is there. Its `args` stay where they are. */
export function supervisedCommand({ command }: Container): string[] {
  const isWrapped = command[0] === LAUNCHER[0];
  return isWrapped ? command.slice(command.indexOf('--', command.indexOf('agent')) + 1) : command;
}

/** The `command` that the container would have without the agent. */
export function originalCommand(container: Container, { command }: InjectionRecord): string[] {
  const supervised = supervisedCommand(container);
  return command && isDeepStrictEqual(command.to, supervised) ? command.from : supervised;
}

/** Of the Service and the Secret. */
export function companionName({ metadata }: Workload): string {
  return `${metadata.name}-sluice`;
}

/** A kubectl command in the workload's namespace. */
export function kubectl({ metadata: { namespace } }: Workload, command: string, ...flags: string[]): string {
  return ['  kubectl', command, ...(namespace ? ['-n', namespace] : []), ...flags].join(' ');
}

/** A strategic merge patch of the Pod template. With no record, it removes the marks. */
export function patchOf(workload: Workload, record: InjectionRecord | null, spec: object): Manifest {
  const { name, namespace } = workload.metadata;
  const isEnabled = record !== null || recordOf(workload).wasEnabled;
  const labels = { [OWNER_LABEL]: record && name };
  const annotations = { [RECORD_ANNOTATION]: record && JSON.stringify(record) };
  return {
    apiVersion: 'apps/v1',
    kind: workload.kind,
    metadata: { name, namespace, labels: { [ENABLED_LABEL]: isEnabled ? 'true' : null } },
    spec: { template: { metadata: { labels, annotations }, spec } },
  };
}

export function patchCommand(workload: Workload): string {
  return kubectl(
    workload,
    `patch ${workload.kind.toLowerCase()} ${workload.metadata.name}`,
    '--patch-file FILE',
  );
}
