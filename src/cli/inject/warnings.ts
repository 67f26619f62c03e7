import { field } from '../../contract/dot-path.js';
import type { Container, PodSpec, Workload } from './input.js';
import { companionName, type InjectionRecord } from './marks.js';

/** The kubelet mounts these read-only, whatever the mount says. */
const READ_ONLY_VOLUMES = ['configMap', 'secret', 'downwardAPI', 'projected', 'image'];

export function warningsFor(
  workload: Workload,
  container: Container,
  appPort: number | undefined,
  record: InjectionRecord,
): string[] {
  const { kind, metadata, spec } = workload;
  const warnings = [
    ...raises(`container "${container.name}"`, record.resources),
    ...raises('the Pod', record.podResources),
    !appPort && 'the container declares no port, so proxy and port-forward lead nowhere; pass --port',
    (spec.replicas ?? 1) > 1 &&
      `there are ${spec.replicas} replicas, each with its own agent; choose one with --replica`,
    container.livenessProbe &&
      "when the livenessProbe fails, Kubernetes restarts the agent too, and the agent's log is lost",
    syncProblem(spec.template.spec, container),
    !metadata.uid &&
      `the ${kind} has no uid, so the Service and the Secret ${companionName(workload)} will not be deleted with it`,
  ];
  return warnings.filter((warning) => typeof warning === 'string');
}

function raises(owner: string, changes: InjectionRecord['resources'] = {}): string[] {
  const each = Object.entries(changes).map(([key, { from, to }]) => `${key} from ${from} to ${to}`);
  return each.length > 0
    ? [`to make room for the agent, the patch raises for ${owner}: ${each.join(', ')}`]
    : [];
}

/** Where the manifest has no `workingDir`, only the image knows it. */
function syncProblem(
  { volumes }: PodSpec,
  { workingDir, volumeMounts, securityContext }: Container,
): string | undefined {
  const fix = "set workingDir to the app's directory, and mount a writable volume there";
  if (workingDir === '/')
    return "sync does not write into /, and cp does not work there; set workingDir to the app's directory";
  const [mount] = volumeMounts
    .filter(({ mountPath }) => `${workingDir}/`.startsWith(mountPath.replace(/\/*$/, '/')))
    .sort((a, b) => b.mountPath.length - a.mountPath.length);
  if (!mount)
    return securityContext?.readOnlyRootFilesystem
      ? `cp and sync cannot write to a read-only root (readOnlyRootFilesystem); ${fix}`
      : undefined;
  const volume = volumes.find(({ name }) => name === mount.name);
  const isReadOnly = mount.readOnly || READ_ONLY_VOLUMES.some((type) => field(volume, type));
  return isReadOnly ? `cp and sync cannot write to the read-only volume "${mount.name}"; ${fix}` : undefined;
}
