import { describe, expect, test } from 'vitest';
import { parseAllDocuments, stringify } from 'yaml';
import { APP, deployment, injected, plan, SIDECAR } from '../../support/agent/inject.js';
import { runSluice, scratch, write } from '../../support/processes.js';

const supervised = ({ container: { command } }) => command.slice(command.indexOf('--', 3) + 1);
const httpPort = ({ service }) => service.spec.ports.find(({ name }) => name === 'http')?.port;

describe('the command', () => {
  test("is the container's own, and its args are left alone", () => {
    const result = plan({ app: { args: ['--fast'] } });
    expect([supervised(result), result.container.args]).toEqual([['serve'], undefined]);
  });

  test.each([
    [undefined, '29'],
    [120, '119'],
    [0, '1'],
  ])('with a grace period of %s has %s s to stop', (terminationGracePeriodSeconds, seconds) => {
    expect(plan({ terminationGracePeriodSeconds }).container.command.join(' ')).toContain(
      `--stop-grace ${seconds} --`,
    );
  });

  test('can be given', () => {
    expect(supervised(plan({ app: { command: null } }, { command: ['npm', 'start'] }))).toEqual([
      'npm',
      'start',
    ]);
  });

  test("is kept from the kubelet's expansion if it is given", () => {
    expect(supervised(plan({}, { command: ['echo $$ $(HOME)'] }))).toEqual(['echo $$$$ $$(HOME)']);
  });

  test('is not escaped twice', () => {
    expect(supervised(plan(injected({}, { command: ['$$'] })))).toEqual(['$$$$']);
  });

  test('keeps the stdin of a container that has one', () => {
    expect(plan({ app: { stdin: true } }).container.command).toContain('--stdin');
  });

  test('is not wrapped twice', () => {
    const settings = { app: { command: ['agent', '--', 'x'] } };
    expect(plan(injected(settings)).container.command).toEqual(plan(settings).container.command);
  });

  test('is wrapped again after the original was put back', () => {
    const settings = injected();
    settings.containers[0].command = ['serve', 'v2'];
    expect(supervised(plan(settings))).toEqual(['serve', 'v2']);
  });
});

describe('among several containers', () => {
  const containers = [SIDECAR, APP];

  test('--container chooses', () => {
    expect(plan({ containers }, { container: 'app' }).container.name).toBe('app');
  });

  test("kubectl's default container is chosen", () => {
    const annotations = { 'kubectl.kubernetes.io/default-container': 'app' };
    expect(plan({ containers, annotations }).container.name).toBe('app');
  });
});

test('each Deployment gets a token of its own', () => {
  expect(plan().secret.data.token).not.toBe(plan().secret.data.token);
});

test('a second run prints no Secret', () => {
  expect(plan(injected()).secret).toBeUndefined();
});

test('the Service selects only Pods that have the agent', () => {
  const { service, patch } = plan();
  expect([service.spec.selector, patch.spec.template.metadata.labels]).toEqual(
    Array(2).fill({ 'sluice.dev/deployment': 'shop' }),
  );
});

test.each([
  ['the only TCP port', [{ containerPort: 53, protocol: 'UDP' }, { containerPort: 80 }], {}, 80],
  ['the port named http', [{ containerPort: 9 }, { name: 'http', containerPort: 80 }], {}, 80],
  ['--port', [{ containerPort: 80 }], { port: 3000 }, 3000],
])("the app's port is %s", (_, ports, flags, expected) => {
  expect(httpPort(plan({ app: { ports } }, flags))).toBe(expected);
});

test('the init container is not root in a Pod that is', () => {
  const [copy] = plan({ securityContext: { runAsUser: 0 } }).pod.initContainers;
  expect(copy.securityContext).toMatchObject({ runAsNonRoot: true, runAsUser: 1000 });
});

test("the init container has the app's resources, for a quota's sake", () => {
  const { pod, container } = plan({
    app: { resources: { requests: { cpu: '1' }, limits: { memory: '1Gi' } } },
  });
  expect(pod.initContainers[0].resources).toEqual(container.resources);
});

test('a workload that was made again gets a new Secret', () => {
  expect(plan({ ...injected(), uid: 'uid-2' }).secret.metadata.ownerReferences).toMatchObject([
    { uid: 'uid-2' },
  ]);
});

test('a second run remembers --port', () => {
  expect(httpPort(plan(injected({}, { port: 3000 })))).toBe(3000);
});

test('the only label that the workload gets is sluice.dev/enabled', () => {
  expect(plan().patch.metadata.labels).toEqual({ 'sluice.dev/enabled': 'true' });
});

test('a readiness probe of its own is left alone', () => {
  expect(
    plan({ app: { readinessProbe: { tcpSocket: { port: 8080 } } } }).container.readinessProbe,
  ).toBeUndefined();
});

test.each([
  ['tcp-postgres', 'tcp'],
  ['postgres', 'tcp'],
  ['httpd', 'tcp'],
  [undefined, 'tcp'],
  ['http', 'http'],
  ['grpc-api', 'grpc'],
])('a mesh is told that a port named %s speaks %s', (name, appProtocol) => {
  const { service } = plan({ app: { ports: [{ name, containerPort: 5432 }] } });
  expect(service.spec.ports[0]).toEqual({ name: 'http', port: 5432, appProtocol });
});

test.each([
  ['a declared port', { app: { ports: [{ containerPort: 7071 }] } }, {}],
  ['--port', {}, { port: 7070 }],
  ['a probe', { app: { livenessProbe: { tcpSocket: { port: 7070 } } } }, {}],
  ["a sidecar's port", { initContainers: [{ ...SIDECAR, ports: [{ containerPort: 7070 }] }] }, {}],
])('the agent makes way for %s', (_, settings, flags) => {
  expect(plan(settings, flags).service.spec.ports.slice(1)).toEqual([
    { name: 'control', port: 7072 },
    { name: 'exec', port: 7073 },
  ]);
});

const READ_ONLY_ROOT = { securityContext: { readOnlyRootFilesystem: true } };
const mounted = (volume) => ({
  app: { ...READ_ONLY_ROOT, workingDir: '/app/src', volumeMounts: [{ name: 'code', mountPath: '/app' }] },
  volumes: [{ name: 'code', ...volume }],
});

test.each([
  ['no port', { app: { ports: [] } }, /pass --port/],
  ['several replicas', { replicas: 3 }, /3 replicas/],
  ['a liveness probe', { app: { livenessProbe: {} } }, /log is lost/],
  [
    'a raised limit',
    { app: { resources: { limits: { memory: '32Mi' } } } },
    /limits.memory from 32Mi to 224Mi/,
  ],
  ['a read-only root', { app: READ_ONLY_ROOT }, /readOnlyRootFilesystem.*mount a writable volume/],
  ['a read-only volume', mounted({ configMap: { name: 'code' } }), /read-only volume "code"/],
  ['/ as the working directory', { app: { workingDir: '/' } }, /set workingDir/],
  ['a manifest with no uid', { uid: null }, /will not be deleted with it/],
])('%s is warned of', (_, settings, warning) => {
  expect(plan(settings).warnings).toMatch(warning);
});

test('a read-only root is no trouble with a volume at the working directory', () => {
  expect(plan(mounted({ emptyDir: {} })).warnings).not.toMatch(/sync/);
});

test.each([
  ['no command', { app: { command: [] } }, /ENTRYPOINT and CMD after --/],
  ['args but no command', { app: { command: [], args: ['x'] } }, /args will follow/],
  ['several containers', { containers: [SIDECAR, APP] }, /--container with one of: sidecar, app/],
  ['an unknown container', {}, /one of: app/, { container: 'ap' }],
  ['a second container', injected(), /"app" already has the agent/, { container: 'sidecar' }],
  ['several ports', { app: { ports: [{ containerPort: 1 }, { containerPort: 2 }] } }, /one of: 1, 2/],
  ['an amount that is no quantity', { app: { resources: { limits: { memory: '1GB' } } } }, /"1GB" is not/],
  ['a uid that could end a quote', { uid: "'; x" }, /metadata\.uid/],
  ['a damaged record', { annotations: { 'sluice.dev/injected': '{' } }, /is damaged/],
  ['another kind', { kind: 'DaemonSet' }, /no Deployment or StatefulSet/],
  ["the agent's volume name", { volumes: [{ name: 'sluice-token' }] }, /named "sluice-token"/],
  ["the agent's path", { app: { volumeMounts: [{ name: 'a', mountPath: '/sluice/a' }] } }, /in \/sluice/],
  ['hostNetwork', { hostNetwork: true }, /hostNetwork/],
  ['a name with a dot', { name: 'shop.v2' }, /cannot name a Service/],
  ['a long name', { name: 'a'.repeat(57) }, /cannot name a Service/],
  ['a command that is not a list', { app: { command: 'serve' } }, /containers\.0\.command/],
])('%s is refused', (_, settings, message, flags = {}) => {
  expect(() => plan(settings, flags)).toThrow(message);
});

describe('sluice inject', () => {
  const inject = (file, ...args) => runSluice(['inject', file, '--image', 'sluice', ...args]);

  test('reads a List with a byte-order mark, CRLF and other objects', async () => {
    const list = stringify({ kind: 'List', items: [{ kind: 'Service' }, deployment()] });
    const { stdout } = await inject(
      write(scratch(), 'a.yaml', `\uFEFF---\n---\n${list}`.replaceAll('\n', '\r\n')),
    );
    expect(parseAllDocuments(stdout).map((it) => it.get('kind'))).toEqual([
      'Deployment',
      'Service',
      'Secret',
    ]);
  });

  test('keeps as text the words that kubectl would read as something else', async () => {
    const words = ['on', 'y', '0777', '1_000', '12:30', '--port', '::'];
    const { stdout } = await inject(write(scratch(), 'a.json', deployment()), '--', ...words);
    const [container] = parseAllDocuments(stdout, { version: '1.1' })[0].toJS().spec.template.spec.containers;
    expect(supervised({ container })).toEqual(words);
  });

  test('refuses two Deployments, and prints nothing', async () => {
    const file = write(scratch(), 'a.json', { kind: 'List', items: [deployment(), deployment()] });
    expect(await inject(file)).toMatchObject({
      code: 1,
      stdout: '',
      stderr: expect.stringMatching(/2 Deployments/),
    });
  });
});
