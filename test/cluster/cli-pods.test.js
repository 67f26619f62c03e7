// The command line and the library on unmodified workloads, in a cluster that has no Instances.
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { Client } from '../../dist/index.js';
import { startCluster } from '../support/cluster/cluster.js';
import { stopAll } from '../support/cluster/cluster-world.js';
import {
  container,
  deployment,
  grantIn,
  NAMESPACE,
  podsOf,
  prepareNamespace,
  readyPods,
  rulesFor,
  sleeper,
  startWorkloadsGateway,
  VIEW,
  WORKLOADS,
} from '../support/cluster/workloads.js';
import { expectCommandError } from '../support/gateway/refusals.js';
import { busyboxImage } from '../support/kubelet/images.js';
import { send } from '../support/net/http.js';
import { findProgram, run, runSluice, scratch, startSluice, until, write } from '../support/processes.js';

const COUNT = 'n=0; while [ ! -e /tmp/stop ]; do echo $((n += 1)); sleep 0.05; done; rm /tmp/stop; echo last';
let cluster;
let gateway;
let shop;

beforeAll(async () => {
  cluster = await startCluster(['alice'], { images: { busybox: busyboxImage() } });
  await Promise.all([NAMESPACE, 'unbound'].map((name) => prepareNamespace(cluster, name)));
  await cluster.apply([
    ...['shop', 'broken', 'migrate'].map((name) => WORKLOADS[name]),
    deployment('counter', [container('app', COUNT)]),
    deployment('replaced', [container('app', `trap 'echo bye; exit' TERM; echo hello; sleep 9999 & wait`)], {
      terminationGracePeriodSeconds: 20,
    }),
    deployment('off', [sleeper('app')], { replicas: 0, labels: { 'sluice.dev/enabled': 'no' } }),
    deployment('away', [sleeper('app')], { replicas: 0, namespace: 'unbound' }),
    ...[NAMESPACE, 'unbound'].flatMap((namespace) => grantIn('alice', rulesFor(), namespace)),
  ]);
  [gateway, shop] = await Promise.all([
    startWorkloadsGateway(cluster),
    readyPods(cluster, 'shop', 2),
    ...['counter', 'replaced'].map((name) => readyPods(cluster, name)),
    until(async () => (await podsOf(cluster, 'migrate'))[0]?.status.phase === 'Succeeded'),
  ]);
});
afterAll(() => stopAll(cluster, gateway));

const asAlice = ([command, ...rest]) => [
  [command, '-n', NAMESPACE, ...rest],
  { env: { KUBECONFIG: gateway.kubeconfigOf('alice') } },
];
const sluice = (...args) => runSluice(...asAlice(args));
function start(...args) {
  const program = startSluice(...asAlice(args));
  onTestFinished(() => program.stop('SIGKILL'));
  return program;
}

test('list shows the objects of every kind, with no right to list', async () => {
  expect(await sluice('list')).toEqual({
    code: 0,
    stdout: expect.stringMatching(/^NAME +READY +STATE +AGE\n(deployments\/.*\n){4}jobs\/migrate .*\n$/),
    stderr: '',
  });
});

test('list pods shows the real Pods', async () => {
  expect((await sluice('list', 'pods')).stdout).toContain(shop[0].metadata.name);
});

test('kubeconfig leads to the view of all kinds', async () => {
  expect((await sluice('kubeconfig')).stdout).toContain(`server: ${gateway.url}${VIEW}\n`);
});

describe('with nothing but the kubeconfig of a token for shop and log', () => {
  let env;
  beforeAll(async () => {
    const { stdout } = await sluice('token', 'shop', '--verbs', 'log', '-o', 'kubeconfig');
    env = { HOME: scratch(), KUBECONFIG: write(scratch(), 'config', stdout) };
  });

  test.each([
    ['kubectl get pods -o name', /^(pod\/shop-.*\n){2}$/],
    ['kubectl logs deploy/shop', /^shop runs in/],
    ['sluice logs shop', /^shop runs in/],
    ['sluice list', /^NAME.*\ndeployments\/shop .*\n$/],
  ])('%s works', async (command, output) => {
    const [program, ...args] = command.split(' ');
    const result = await (program === 'sluice'
      ? runSluice(args, { env })
      : run(findProgram(program), args, { env }));
    expect(result).toMatchObject({ code: 0, stdout: expect.stringMatching(output) });
  });
});

test.each([
  ['absent', /no object named "absent" was found in namespace "team-a" among deployments, .*cronjobs\n/],
  ['absent -n other', /you have no right to get that name in any of them\n/],
  ['off', /with the label sluice.dev\/enabled=true/],
  ['away -n unbound', /gateway itself lacks a right .* "unbound"/],
  ['broken', /waiting to start/],
  ['shop -c absent', /choose one of: .*helper/],
])('logs %s says why there is no log, with no word of Instances', async (words, cause) => {
  const result = await sluice('logs', ...words.split(' '));
  expectCommandError(result, cause);
  expect(result.stderr).not.toMatch(/instance|faros/i);
});

test('describe says why a Pod does not start', async () => {
  await expect
    .poll(async () => (await sluice('describe', 'broken')).stdout)
    .toMatch(/container app: .*no-such-image/);
});

test('describe has no word of Instances', async () => {
  expect(await sluice('describe', 'shop')).toMatchObject({
    code: 0,
    stdout: expect.not.stringMatching(/instance/i),
  });
});

describe('logs', () => {
  test("takes a container, and a Pod's name", async () => {
    const { name } = shop[1].metadata;
    expect((await sluice('logs', 'shop', '-c', 'app', '--replica', name)).stdout).toBe(
      `shop runs in ${name}\n`,
    );
  });

  test('--all-replicas prints that container of each Pod', async () => {
    const { stdout } = await sluice('logs', 'deploy/shop', '-c', 'helper', '--all-replicas');
    expect(stdout).toMatch(/^(\[\w+\] helper is up\n){2}$/);
  });

  test.each([
    ['migrate', 'migrated\n'],
    ['job/migrate --tail 0', ''],
    ['shop -c prepare --all-replicas --tail 0', ''],
  ])('-f %s ends, since the container is done', async (words, stdout) => {
    expect(await sluice('logs', '-f', ...words.split(' '))).toEqual({ code: 0, stdout, stderr: '' });
  });

  test('-f goes on with the Pod that takes the place of its own', async () => {
    const [old] = await podsOf(cluster, 'replaced');
    const logs = start('logs', 'replaced', '-f');
    await logs.waitFor(/hello/);
    await cluster.mustCall('DELETE', `/api/v1/namespaces/${NAMESPACE}/pods/${old.metadata.name}`);
    await logs.waitFor(/hello.*hello\n/s);
    expect([logs.stdout, logs.stderr]).toEqual([
      'hello\nbye\nhello\n',
      expect.stringContaining('going on with the log of Pod "replaced-'),
    ]);
  });

  test('-f goes through a restart of the container, whose run is then the previous one', async () => {
    const logs = start('logs', 'counter', '-f');
    await logs.waitFor(/^5$/m);
    await sluice('exec', 'counter', '--', 'touch', '/tmp/stop');
    const [, firstRun] = await logs.waitFor(/^(.*last\n)1\n2\n/s);
    expect([(await sluice('logs', 'counter', '--previous')).stdout, logs.stderr]).toEqual([firstRun, '']);
  });
});

describe('exec', () => {
  test('gives both outputs and the exit code', async () => {
    const script = 'echo out; echo err >&2; exit 7';
    expect(await sluice('exec', 'counter', '-c', 'app', '--', 'sh', '-c', script)).toEqual({
      code: 7,
      stdout: 'out\n',
      stderr: 'err\n',
    });
  });

  test('--timeout says that the command may go on', async () => {
    expect(await sluice('exec', 'counter', '--timeout', '1', '--', 'sleep', '20')).toMatchObject({
      code: 124,
      stderr: expect.stringMatching(/timed out\nwarning: .*may still be running/),
    });
  });

  test.each([
    ['run', {}],
    ['a session', { onOutput() {} }],
  ])('the library runs a command by %s', async (_name, options) => {
    const client = new Client({ kubeconfig: gateway.kubeconfigOf('alice') });
    const ref = { resource: 'deployments', namespace: NAMESPACE, name: 'shop', container: 'helper' };
    expect(await client.exec(ref, ['sh', '-c', 'echo out; exit 7'], options)).toMatchObject({
      state: 'failed',
      exitCode: 7,
      stdout: 'out\n',
    });
  });
});

test.each([
  ['0', '8080', /^shop-/],
  [':9000', '9000', /^inside/],
])('port-forward %s reaches port %s', async (ports, remote, text) => {
  const [, address] = await start('port-forward', 'shop', ports).waitFor(
    new RegExp(`from (\\S+) -> ${remote}\n`),
  );
  expect((await send(`http://${address}`, '/')).text).toMatch(text);
});
