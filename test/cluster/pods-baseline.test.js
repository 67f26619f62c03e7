// The gateway's reading of the baseline Pod Security standard, against the API server's own.
import fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { baselineViolation } from '../../dist/features/pods/baseline.js';
import { startCluster } from '../support/cluster/cluster.js';

const context = (securityContext) => ({ securityContext });
const OF_BOTH = [
  ...['Unconfined', 'RuntimeDefault'].flatMap((type) => [
    { seccompProfile: { type } },
    { appArmorProfile: { type } },
  ]),
  ...[{ type: 'spc_t' }, { type: 'container_t' }, { user: 'root' }, { role: 'r' }, { level: 's0' }].map(
    (seLinuxOptions) => ({ seLinuxOptions }),
  ),
  { runAsUser: 0 },
].map(context);
const OF_POD = [
  {},
  ...OF_BOTH,
  ...['hostNetwork', 'hostPID', 'hostIPC', 'shareProcessNamespace'].map((key) => ({ [key]: true })),
  ...[{ hostPath: { path: '/' } }, { emptyDir: {} }].map((source) => ({
    volumes: [{ name: 'data', ...source }],
  })),
  ...['kernel.msgmax', 'net.ipv4.tcp_rmem'].map((name) => context({ sysctls: [{ name, value: '1' }] })),
];
const OF_CONTAINER = [
  {},
  ...OF_BOTH,
  ...[true, false].flatMap((flag) => [
    context({ privileged: flag }),
    context({ allowPrivilegeEscalation: flag }),
  ]),
  ...['SYS_ADMIN', 'NET_RAW', 'CAP_CHOWN', 'ALL', 'MKNOD'].map((name) =>
    context({ capabilities: { add: [name] } }),
  ),
  ...['example.test', ''].map((host) => ({ livenessProbe: { httpGet: { host, port: 80 } } })),
  { lifecycle: { preStop: { httpGet: { host: 'example.test', port: 80 } } } },
];
const ANNOTATIONS = ['unconfined', 'localhost/own'];

const named = (name, more) => ({ name, image: 'busybox', ...more });
const podWith = ({ spec, main, sidecar, profile = 'runtime/default' }) => ({
  metadata: {
    name: 'tried',
    annotations: { 'container.apparmor.security.beta.kubernetes.io/plain': profile },
  },
  spec: {
    containers: [named('plain'), named('main', main)],
    initContainers: [named('sidecar', { restartPolicy: 'Always', ...sidecar })],
    ...spec,
  },
});

let cluster;

beforeAll(async () => {
  cluster = await startCluster();
  const labels = { 'pod-security.kubernetes.io/enforce': 'baseline' };
  await cluster.apply([{ apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'guarded', labels } }]);
});
afterAll(() => cluster?.stop());

test('a Pod fails the standard exactly if the API server says so', async () => {
  const mixed = fc.record({ spec: fc.constantFrom(...OF_POD), main: fc.constantFrom(...OF_CONTAINER) });
  const cases = [
    ...OF_POD.map((spec) => ({ spec })),
    ...OF_CONTAINER.flatMap((part) => [{ main: part }, { sidecar: part }]),
    ...ANNOTATIONS.map((profile) => ({ profile })),
    ...fc.sample(mixed, { seed: 20_261_231, numRuns: 40 }),
  ];
  const statuses = new Set();
  for (const pod of cases.map(podWith)) {
    const { status, text } = await cluster.call('POST', '/api/v1/namespaces/guarded/pods?dryRun=All', pod);
    statuses.add(status);
    expect(baselineViolation(pod) !== undefined, text).toBe(status === 403);
  }
  expect([...statuses].sort()).toEqual([201, 403]);
});

describe('where the gateway judges otherwise', () => {
  const PRIVILEGED = context({ privileged: true });
  const judge = (list, more, state) =>
    baselineViolation({
      spec: { containers: [], [`${list}s`]: [named('it', { ...PRIVILEGED, ...more })] },
      status: { [`${list}Statuses`]: [{ name: 'it', state }] },
    });

  test('a hostPort does not count', () => {
    expect(
      baselineViolation(podWith({ main: { ports: [{ containerPort: 80, hostPort: 80 }] } })),
    ).toBeUndefined();
  });

  test.each([
    ['an init container that has finished', 'initContainer', {}, 0],
    ['an ephemeral container that has ended', 'ephemeralContainer', {}, 1],
  ])('%s does not count', (_what, list, more, exitCode) => {
    expect(judge(list, more, { terminated: { exitCode } })).toBeUndefined();
  });

  test.each([
    ['an init container that has failed', 'initContainer', {}, { terminated: { exitCode: 1 } }],
    [
      'a sidecar between two runs',
      'initContainer',
      { restartPolicy: 'Always' },
      { terminated: { exitCode: 0 } },
    ],
    ['an ephemeral container that has yet to start', 'ephemeralContainer', {}, undefined],
  ])('%s counts', (_what, list, more, state) => {
    expect(judge(list, more, state)).toBe(`spec.${list}s[0].securityContext.privileged`);
  });
});
