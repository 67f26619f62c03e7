import { field, isRecord, listAt, type Manifest, walk } from '../../contract/dot-path.js';

// Kubernetes' baseline Pod Security standard, as of 1.34, less its rule on hostPort.

const CAPABILITIES =
  `AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE SETFCAP SETGID SETPCAP
  SETUID SYS_CHROOT`.split(/\s+/);
const SYSCTLS = `kernel.shm_rmid_forced net.ipv4.ip_local_port_range net.ipv4.ip_local_reserved_ports
  net.ipv4.ip_unprivileged_port_start net.ipv4.ping_group_range net.ipv4.tcp_fin_timeout net.ipv4.tcp_keepalive_intvl
  net.ipv4.tcp_keepalive_probes net.ipv4.tcp_keepalive_time net.ipv4.tcp_rmem net.ipv4.tcp_syncookies
  net.ipv4.tcp_wmem`.split(/\s+/);
const PROFILES = ['RuntimeDefault', 'Localhost'];
const APP_ARMOR = 'container.apparmor.security.beta.kubernetes.io/';
const APP_ARMOR_PROFILE = /^(?:runtime\/default|localhost\/.*|)$/;

/** A field, and the values that it may have besides none. */
type Rule = readonly [path: string, allowed: readonly unknown[]];

const OF_BOTH: readonly Rule[] = [
  ['securityContext.windowsOptions.hostProcess', [false]],
  ['securityContext.appArmorProfile.type', PROFILES],
  ['securityContext.seccompProfile.type', PROFILES],
  ['securityContext.seLinuxOptions.user', ['']],
  ['securityContext.seLinuxOptions.role', ['']],
  [
    'securityContext.seLinuxOptions.type',
    ['', 'container_t', 'container_init_t', 'container_kvm_t', 'container_engine_t'],
  ],
];

const OF_POD: readonly Rule[] = [
  ['hostNetwork', [false]],
  ['hostPID', [false]],
  ['hostIPC', [false]],
  ...OF_BOTH,
];

const HANDLERS = [
  'livenessProbe',
  'readinessProbe',
  'startupProbe',
  'lifecycle.postStart',
  'lifecycle.preStop',
];

const OF_CONTAINER: readonly Rule[] = [
  ['securityContext.privileged', [false]],
  ['securityContext.procMount', ['Default']],
  ...OF_BOTH,
  // The kubelet would dial that host from the node.
  ...HANDLERS.flatMap((handler): Rule[] => [
    [`${handler}.httpGet.host`, ['']],
    [`${handler}.tcpSocket.host`, ['']],
  ]),
];

/** The first field by which a command in the Pod could reach its node. */
export function baselineViolation(pod: Manifest): string | undefined {
  const [first] = violationsIn(pod);
  return first;
}

function* violationsIn(pod: Manifest): Iterable<string> {
  const spec = field(pod, 'spec');
  yield* broken(OF_POD, spec, 'spec');
  for (const [index, volume] of listAt(spec, 'volumes').entries())
    if (field(volume, 'hostPath')) yield `spec.volumes[${index}].hostPath`;
  if (listAt(spec, 'securityContext.sysctls').some((each) => !SYSCTLS.includes(String(field(each, 'name')))))
    yield 'spec.securityContext.sysctls';

  const finished = new Set<unknown>();
  for (const list of ['containers', 'initContainers', 'ephemeralContainers']) {
    const states = statesIn(pod, list);
    for (const [index, container] of listAt(spec, list).entries()) {
      const name = field(container, 'name');
      if (hasFinished(list, container, states.get(name))) finished.add(name);
      else yield* violationsOfContainer(container, `spec.${list}[${index}]`);
    }
  }
  const annotations = walk(pod, 'metadata.annotations');
  for (const [key, profile] of Object.entries(isRecord(annotations) ? annotations : {})) {
    const applies = key.startsWith(APP_ARMOR) && !finished.has(key.slice(APP_ARMOR.length));
    if (applies && !APP_ARMOR_PROFILE.test(String(profile))) yield `metadata.annotations[${key}]`;
  }
}

function* violationsOfContainer(container: unknown, at: string): Iterable<string> {
  yield* broken(OF_CONTAINER, container, at);
  if (
    listAt(container, 'securityContext.capabilities.add').some((each) => !CAPABILITIES.includes(String(each)))
  )
    yield `${at}.securityContext.capabilities.add`;
}

function* broken(rules: readonly Rule[], holder: unknown, at: string): Iterable<string> {
  for (const [path, allowed] of rules) {
    const value = walk(holder, path);
    if (value !== undefined && !allowed.includes(value)) yield `${at}.${path}`;
  }
}

function statesIn(pod: Manifest, list: string): Map<unknown, unknown> {
  const statuses = listAt(pod, `status.${list.slice(0, -1)}Statuses`);
  return new Map(statuses.map((status) => [field(status, 'name'), field(status, 'state')]));
}

/** A sidecar starts again, and so does an init container that has failed. */
function hasFinished(list: string, container: unknown, state: unknown): boolean {
  if (list === 'ephemeralContainers') return field(state, 'terminated') !== undefined;
  const isSidecar = field(container, 'restartPolicy') === 'Always';
  return list === 'initContainers' && !isSidecar && walk(state, 'terminated.exitCode') === 0;
}
