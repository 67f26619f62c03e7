import { randomBytes } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type { Manifest } from '../../contract/dot-path.js';
import { isLabel } from '../../contract/names.js';
import type { Container, PodSpec, Resources, Workload } from './input.js';
import {
  AGENT,
  companionName,
  hasAgent,
  type InjectionRecord,
  isAddedProbe,
  isEnabled,
  kubectl,
  LAUNCHER,
  OWNER_LABEL,
  originalCommand,
  type Plan,
  patchCommand,
  patchOf,
  probeCommand,
  recordOf,
  supervisedCommand,
  TOKEN,
} from './marks.js';
import { appServicePort, declaredPort, freeAgentPorts } from './ports.js';
import { raisedResources, restoredResources } from './resources.js';
import { warningsFor } from './warnings.js';

/** Kubernetes' default. */
const POD_GRACE_SECONDS = 30;

export interface InjectOptions {
  readonly image: string;
  readonly container?: string | undefined;
  readonly port?: number | undefined;
}

/** The objects that put a workload's container under the agent, as config/examples expects them. */
export function planInjection(
  workload: Workload,
  givenCommand: readonly string[],
  options: InjectOptions,
): Plan {
  const { name, namespace, uid } = workload.metadata;
  const pod = workload.spec.template.spec;
  const container = chooseContainer(workload, options.container);
  checkFits(pod, container, companionName(workload));

  const earlier = recordOf(workload);
  const command = commandFor(container, givenCommand);
  const original = originalCommand(container, earlier);
  const givenPort = options.port ?? earlier.appPort;
  const appPort = givenPort ?? declaredPort(container);
  const heldPorts = hasAgent(container) ? earlier.agentPorts : [];
  const raised = raisedResources(restoredResources(container.resources, earlier.resources));
  const raisedForPod = raisedResources(restoredResources(pod.resources, earlier.podResources));
  const record: InjectionRecord = {
    owner: uid,
    agentPorts: freeAgentPorts(pod, appPort, earlier.agentPorts, heldPorts),
    wasEnabled: hasAgent(container) ? earlier.wasEnabled : isEnabled(workload) || undefined,
    appPort: givenPort,
    command: isDeepStrictEqual(original, command) ? undefined : { from: original, to: command },
    resources: raised.changes,
    podResources: raisedForPod.changes,
  };

  const labels = { [OWNER_LABEL]: name };
  const spec = {
    initContainers: [copyContainer(pod, raised.resources, options.image)],
    containers: [
      {
        name: container.name,
        command: [...LAUNCHER, ...agentFlags(pod, container, record), '--', ...command],
        volumeMounts: [AGENT, TOKEN],
        resources: raised.changes && raised.resources,
        readinessProbe: readinessProbe(container, record),
      },
    ],
    volumes: [
      { name: AGENT.name, emptyDir: {} },
      { name: TOKEN.name, secret: { secretName: companionName(workload) } },
    ],
    resources: raisedForPod.changes && raisedForPod.resources,
  };
  const patch = patchOf(workload, record, spec);

  const [control, exec] = record.agentPorts;
  const ports = [
    ...(appPort ? [appServicePort(container, appPort)] : []),
    { name: 'control', port: control },
    { name: 'exec', port: exec },
  ];
  const ownerReferences = uid && [{ apiVersion: 'apps/v1', kind: workload.kind, name, uid }];
  const metadata = { name: companionName(workload), namespace, labels, ownerReferences };
  // Not the workload's own selector, which can match the Pods of others, and its Pods from before the agent.
  const service = { apiVersion: 'v1', kind: 'Service', metadata, spec: { selector: labels, ports } };
  const data = { token: btoa(randomBytes(32).toString('hex')) };
  const secret = { apiVersion: 'v1', kind: 'Secret', metadata, type: 'Opaque', data };
  // A new token would reach the gateway up to a minute before the running Pod.
  // But a workload that was deleted and made again has lost its Secret.
  const hasSecret = hasAgent(container) && !(uid && earlier.owner && uid !== earlier.owner);

  // `kubectl patch` reads only the first document, and the label keeps `kubectl apply` from it. A server-side apply
  // will not do: kubectl would hand it every field that an earlier `kubectl apply` set, and then drop them.
  const adoption = `-p '${JSON.stringify({ metadata: { ownerReferences } })}'`;
  const instructions = [
    'The first document is a patch. Save all of this as FILE, and run:',
    `  kubectl apply -f FILE -l ${OWNER_LABEL}=${name}`,
    patchCommand(workload),
    ...(hasSecret && uid && !earlier.owner
      ? [kubectl(workload, `patch secret ${metadata.name}`, adoption)]
      : []),
  ];
  return {
    objects: hasSecret ? [patch, service] : [patch, service, secret],
    instructions,
    warnings: warningsFor(workload, container, appPort, record),
  };
}

function commandFor(container: Container, given: readonly string[]): string[] {
  // The kubelet reads `$$` as `$` and `$(NAME)` as a variable, which it would not in the image's own command.
  if (given.length > 0) return given.map((word) => word.replaceAll('$', () => '$$'));
  const own = supervisedCommand(container);
  if (own.length > 0) return own;
  const needed = container.args.length > 0 ? 'ENTRYPOINT (the args will follow it)' : 'ENTRYPOINT and CMD';
  throw new Error(
    `container "${container.name}" has no command, so only its image knows what to run; give the image's ${needed} after --`,
  );
}

function agentFlags(
  pod: PodSpec,
  { stdin }: Container,
  { agentPorts: [control, exec] }: InjectionRecord,
): string[] {
  // A second less than the Pod has, in which the agent writes out the command's last output.
  const grace = Math.max(1, (pod.terminationGracePeriodSeconds ?? POD_GRACE_SECONDS) - 1);
  return `--host :: --port ${control} --exec-port ${exec} --workdir . --token-file ${TOKEN.mountPath}/token
    --restart always ${stdin ? '--stdin' : ''} --stop-grace ${grace}`.split(/\s+/);
}

/** The container now outlives the app, so its running no longer shows that the app does. */
function readinessProbe(
  { readinessProbe: own }: Container,
  { agentPorts }: InjectionRecord,
): object | undefined {
  const exec = { command: probeCommand(agentPorts[0]) };
  if (own) return isAddedProbe(own) ? { ...own, exec } : undefined;
  // One slow answer from a busy agent must not take a healthy app out of its Services.
  return { exec, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 2 };
}

function chooseContainer({ spec: { template } }: Workload, wanted: string | undefined): Container {
  const { containers } = template.spec;
  const injected = containers.find(hasAgent);
  if (injected && wanted !== undefined && wanted !== injected.name)
    throw new Error(`container "${injected.name}" already has the agent, and a Pod can have only one`);
  if (injected) return injected;
  if (wanted === undefined && containers.length === 1) return containers[0] as Container;

  const name = wanted ?? template.metadata?.annotations?.['kubectl.kubernetes.io/default-container'];
  const chosen = containers.find((container) => container.name === name);
  if (!chosen)
    throw new Error(`pass --container with one of: ${containers.map(({ name }) => name).join(', ')}`);
  return chosen;
}

function checkFits(pod: PodSpec, container: Container, serviceName: string): void {
  if (!isLabel(serviceName) || /^\d/.test(serviceName)) {
    throw new Error(
      `"${serviceName}" cannot name a Service: it must start with a letter, have no dots, and fit 63 characters`,
    );
  }
  if (pod.hostNetwork) throw new Error('the Pod has hostNetwork, and the gateway never dials such a Pod');

  const all = [...pod.containers, ...pod.initContainers];
  if (hasAgent(container)) return;
  for (const { name, mountPath } of [AGENT, TOKEN]) {
    if ([...pod.volumes, ...all].some((other) => other.name === name))
      throw new Error(`the Pod already has a volume or a container named "${name}"`);
    if (container.volumeMounts.some((mount) => `${mount.mountPath}/`.startsWith(`${mountPath}/`)))
      throw new Error(`container "${container.name}" already mounts a volume in ${mountPath}`);
  }
}

function copyContainer(pod: PodSpec, resources: Resources, image: string): Manifest {
  return {
    name: AGENT.name,
    image,
    command: ['cp', '-R', '/sluice/.', '/mnt'],
    volumeMounts: [{ name: AGENT.name, mountPath: '/mnt' }],
    // A ResourceQuota may demand these. A Pod is charged for the larger of the two, so they cost nothing.
    resources,
    // What the "restricted" Pod Security Standard asks for.
    securityContext: {
      runAsNonRoot: true,
      runAsUser: pod.securityContext?.runAsUser === 0 ? 1000 : undefined,
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      capabilities: { drop: ['ALL'] },
      seccompProfile: { type: 'RuntimeDefault' },
    },
  };
}
