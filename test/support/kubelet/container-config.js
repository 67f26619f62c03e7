import { fieldOf } from './volumes.js';

const PATH = '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin';

/** What the runtime needs to start a container of a RunningPod. */
export function containerConfig(spec, image, { pod, fullName, volumes, env: nodeEnv }) {
  const security = { ...pod.spec.securityContext, ...spec.securityContext };
  const uid = security.runAsUser ?? image.uid ?? 0;
  if (security.runAsNonRoot && uid === 0)
    throw new Error(
      `container has runAsNonRoot and image will run as root (pod: "${fullName}", container: ${spec.name})`,
    );

  const env = { PATH, HOSTNAME: pod.metadata.name, ...image.env, ...nodeEnv };
  for (const { name, value = '', valueFrom } of spec.env ?? [])
    env[name] = valueFrom ? fieldOf(pod, valueFrom.fieldRef) : value;
  const isDeclared = (name) => spec.env?.some((variable) => variable.name === name);
  const expand = (word) =>
    word.replace(/\$\$|\$\(([^)]*)\)/g, (all, name) => {
      if (name === undefined) return '$';
      return isDeclared(name) ? env[name] : all;
    });
  return {
    argv: [
      ...(spec.command?.map(expand) ?? image.entrypoint ?? []),
      ...(spec.args?.map(expand) ?? (spec.command ? [] : (image.cmd ?? []))),
    ],
    env,
    workdir: spec.workingDir ?? image.workdir ?? '/',
    uid,
    gid: security.runAsGroup ?? image.gid ?? 0,
    readOnlyRoot: security.readOnlyRootFilesystem,
    mounts: [
      ...Object.entries(image.folders).map(([target, source]) => ({ source, target, readOnly: true })),
      ...(spec.volumeMounts ?? []).map(({ name, mountPath, readOnly }) => ({
        source: volumes[name],
        target: mountPath,
        readOnly,
      })),
    ],
  };
}
