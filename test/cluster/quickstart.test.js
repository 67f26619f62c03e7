// The install guide's quickstart, on a cluster that has only a tenant's Deployment. The later tests use what it leaves.
import { copyFileSync, symlinkSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { startCluster } from '../support/cluster/cluster.js';
import { readGuide, runGuide } from '../support/docs/guide.js';
import { busyboxImage, sluiceImage } from '../support/kubelet/images.js';
import { canSwitchUser } from '../support/kubelet/sandbox.js';
import {
  CLI,
  findProgram,
  ROOT,
  run,
  runSluice,
  scratch,
  until,
  VERSION,
  write,
} from '../support/processes.js';

const REGISTRY = 'registry.example';
const IMAGE = `${REGISTRY}/sluice-gateway:${VERSION}`;
const APP =
  'test -e broken && exit 1; echo ok > health; echo "shop is listening on 8080"; exec httpd -f -p 8080';

const namespace = {
  apiVersion: 'v1',
  kind: 'Namespace',
  metadata: { name: 'team-a', labels: { 'pod-security.kubernetes.io/enforce': 'restricted' } },
};

const deployment = (name, replicas) => ({
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  metadata: { name, namespace: 'team-a' },
  spec: {
    replicas,
    selector: { matchLabels: { app: name } },
    template: {
      metadata: { labels: { app: name } },
      spec: {
        // httpd ignores SIGTERM as PID 1.
        terminationGracePeriodSeconds: 1,
        securityContext: { runAsNonRoot: true, runAsUser: 1234, seccompProfile: { type: 'RuntimeDefault' } },
        containers: [
          {
            name: 'app',
            image: 'shop',
            command: ['sh', '-c'],
            args: [APP],
            ports: [{ containerPort: 8080 }],
            readinessProbe: { httpGet: { path: '/health', port: 8080 } },
            securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } },
          },
        ],
      },
    },
  },
});

let cluster;
let home;
let env;

beforeAll(async () => {
  const images = { [IMAGE]: sluiceImage(), shop: busyboxImage({ workdir: '/tmp' }) };
  cluster = await startCluster(['alice', 'bob', 'carol'], { images });
  await cluster.apply([namespace]);
  const input = JSON.stringify({
    apiVersion: 'v1',
    kind: 'List',
    items: [deployment('shop', 1), deployment('billing', 0)],
  });
  await cluster.kubectl(['apply', '-f', '-'], { input });
  await cluster.kubectl(['rollout', 'status', 'deployment/shop', '-n', 'team-a', '--timeout=30s']);

  home = scratch();
  symlinkSync(join(ROOT, 'config'), join(home, 'config'));
  symlinkSync(CLI, join(home, 'kubectl-sluice'));
  write(home, 'ca.crt', cluster.ca.cert);
  for (const [user, token] of Object.entries(cluster.tokens))
    copyFileSync(cluster.kubeconfig({ token }), join(home, `${user}.kubeconfig`));
  const folders = [home, ...['kubectl', 'helm'].map((name) => dirname(findProgram(name)))];
  symlinkSync(CLI, join(home, 'sluice'));
  env = {
    HOME: home,
    PATH: [...folders, process.env.PATH].join(delimiter),
    KUBECONFIG: join(home, 'admin.kubeconfig'),
    REGISTRY,
    IMAGE,
  };
});
afterAll(() => cluster?.stop());
beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(cluster.kubelet.describe())));

function as(user, verb, name, ...args) {
  const connection = ['--server', cluster.url, '--certificate-authority', join(home, 'ca.crt')];
  const options = { env: { SLUICE_TOKEN: cluster.tokens[user] } };
  return runSluice([verb, `deployments/${name}`, '-n', 'team-a', ...connection, ...args], options);
}
const alice = (verb, ...args) => as('alice', verb, 'shop', ...args);
const shop = () => cluster.get(deployment('shop'));

/** Calls a ready Pod of the app, past Sluice. It tries again if that Pod has ended since the list. */
async function callAsIngress(tries = 2) {
  const { items } = await cluster.mustCall('GET', '/api/v1/namespaces/team-a/pods?labelSelector=app%3Dshop');
  const isReady = ({ type, status }) => type === 'Ready' && status === 'True';
  const pod = items.find(
    ({ metadata, status }) => !metadata.deletionTimestamp && status.conditions?.some(isReady),
  );
  if (!pod) return 'no Pod is ready';
  return fetch(`http://${pod.status.podIP}:8080/health`)
    .then((response) => response.text())
    .catch((error) => (tries > 1 ? callAsIngress(tries - 1) : error.message));
}

async function readyEndpoints() {
  const slices = '/apis/discovery.k8s.io/v1/namespaces/team-a/endpointslices';
  const { items } = await cluster.mustCall('GET', slices);
  return items.flatMap(({ endpoints }) => endpoints ?? []).map(({ conditions }) => conditions.ready);
}

describe('the quickstart', () => {
  const answers = [];

  test('prints what the guide shows', { timeout: 150_000 }, async () => {
    let isOver = false;
    const customers = (async () => {
      for (; !isOver; await sleep(200)) answers.push(await callAsIngress());
    })();
    await runGuide('install.md', { cwd: home, env }).finally(() => {
      isOver = true;
    });
    await customers;
  });

  test('never takes down an app that has traffic of its own', () => {
    expect(new Set(answers)).toEqual(new Set(['ok\n']));
  });

  test('leaves the app as one that is never suspended', async () => {
    const { activity } = JSON.parse((await alice('describe', '-o', 'json')).stdout);
    expect(activity.notSuspended).toBe('it lacks the label sluice.dev/suspend=true');
  });
});

test('the commands of use-kubectl.md print what it shows', async () => {
  await runGuide('use-kubectl.md', { cwd: home, env });
});

test("both of the chart's replicas are ready", async () => {
  const { status } = await cluster.get({
    ...deployment(),
    metadata: { name: 'sluice', namespace: 'sluice' },
  });
  expect(status.readyReplicas).toBe(2);
});

test('helm test passes, and its Pod has reached the app', async () => {
  const { code, stderr } = await run('helm', ['test', 'sluice', '-n', 'sluice', '--timeout', '50s'], { env });
  const { containers } = cluster.kubelet.podsIn('sluice').find(({ containers }) => containers.check);
  expect(containers.check.log()).toMatch(/^ok +pod .*team-a\/shop-sluice.*failed: 0, .*not tried: 0$/ms);
  expect({ code, stderr }).toMatchObject({ code: 0 });
});

test('describe --check works through the API server', async () => {
  expect((await alice('describe', '--check')).stdout).toMatch(/^app +exec +yes +yes$/m);
});

test('someone who was granted nothing is refused', async () => {
  expect(await as('carol', 'logs', 'shop')).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/carol/),
  });
});

test('the guide to access gives a tenant one Deployment', async () => {
  const [, commands] = /For one Deployment only.*?```sh\n(.*?)```/s.exec(readGuide('give-access.md'));
  await run('sh', ['-ec', commands], { env });
  await expect.poll(async () => (await as('bob', 'exec', 'shop', '--', 'ls')).stdout).toBe('health\n');
});

test('a Deployment that was not injected is not served', async () => {
  const { stderr } = await as('alice', 'call', 'billing', 'status');
  expect(stderr).toMatch(/404|not found/);
});

test.runIf(canSwitchUser())("the agent and its commands run as the app's user", async () => {
  const { stdout } = await alice('exec', '--', 'sh', '-c', 'stat -c %u /proc/[0-9]*/ 2>&- | sort -u');
  expect(stdout).toBe('1234\n');
});

test('an orphan is reaped', async () => {
  const script = 'pid=$(sleep 0.1 >&- & echo $!); sleep 1; test -e /proc/$pid || echo reaped';
  expect((await alice('exec', '--', 'sh', '-c', script)).stdout).toBe('reaped\n');
});

test('a job that kubectl exec leaves behind runs on', async () => {
  const view = ['--kubeconfig', join(home, 'view.kubeconfig'), '-n', 'team-a'];
  const exec = (script) => run('kubectl', [...view, 'exec', 'shop', '--', 'sh', '-c', script], { env });
  const started = await exec('sleep 600 & echo $!');
  const killed = await exec(`kill ${started.stdout}`);
  expect([started, killed]).toMatchObject(Array(2).fill({ code: 0, stderr: '' }));
});

test('injecting again changes neither the Deployment nor the token', async () => {
  const secret = { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'shop-sluice', namespace: 'team-a' } };
  const state = async () => [(await shop()).spec, (await cluster.get(secret)).data];
  const before = await state();
  const ran = [];
  const { stdout } = await runSluice(['inject', '-', '--image', IMAGE], {
    input: JSON.stringify(await shop()),
  });
  const file = write(home, 'again.yaml', stdout);
  for (const [, command] of stdout.matchAll(/^# +kubectl (.*)/gm))
    ran.push(await cluster.kubectl(command.replace('FILE', file).split(' ')));
  expect(ran).toEqual(['service/shop-sluice unchanged\n', 'deployment.apps/shop patched (no change)\n']);
  expect(await state()).toEqual(before);
});

describe('with the app crashed and its Pod not ready', () => {
  beforeAll(async () => {
    await alice('exec', '--', 'sh', '-c', 'touch broken; killall -KILL httpd');
    await until(async () => `${await readyEndpoints()}` === 'false', 10_000);
    // Both replicas must have dropped what they knew of the ready Pod.
    await sleep(5500);
  });

  test('the app itself is a 503', async () => {
    expect((await alice('call', 'proxy/health')).stderr).toMatch(/503|no ready/);
  });

  test('its owner can read the log', async () => {
    expect((await alice('logs')).stdout).toContain('shop is listening on 8080');
  });

  test('its owner can run a command', async () => {
    expect(await alice('exec', '--', 'cat', 'health')).toMatchObject({ code: 0, stdout: 'ok\n' });
  });

  test('its owner can restart it', async () => {
    await alice('exec', '--', 'rm', 'broken');
    expect((await alice('call', 'restart', '-X', 'POST')).code).toBe(0);
    await expect.poll(async () => (await alice('call', 'proxy/health')).stdout).toBe('ok\n');
  });
});

test('scaled to zero, the Pod ends, and scaled up, a new one serves', async () => {
  const scale = (replicas) =>
    cluster.kubectl(['scale', 'deployment/shop', '-n', 'team-a', `--replicas=${replicas}`]);
  await scale(0);
  await expect.poll(() => cluster.kubelet.podsIn('team-a').length).toBe(0);
  await scale(1);
  await expect
    .poll(async () => (await alice('call', 'proxy/health')).stdout, { timeout: 30_000 })
    .toBe('ok\n');
});

test('the commands of suspend-idle-workloads.md print what it shows', { timeout: 150_000 }, async () => {
  await runGuide('suspend-idle-workloads.md', { cwd: home, env });
});

test("the guide's commands take the agent out again", async () => {
  const [, commands] = /## Remove it.*?```sh\n(.*?)```/s.exec(readGuide('add-the-agent.md'));
  expect(await run('sh', ['-ec', commands], { cwd: home, env })).toMatchObject({ code: 0 });
  const { containers, initContainers } = (await shop()).spec.template.spec;
  expect([containers[0].command, initContainers]).toEqual([['sh', '-c'], undefined]);
});

test('uninstalling by the guide wakes a suspended app, and changes nothing else of it', {
  timeout: 150_000,
}, async () => {
  const { spec } = await shop();
  // As the gateway would in half an hour. The replicas that took 5 seconds for that must be gone.
  await until(
    () => cluster.kubelet.podsIn('sluice').filter(({ containers }) => containers.gateway).length === 2,
    60_000,
  );
  const labels = { 'sluice.dev/enabled': 'true', 'sluice.dev/suspend': 'true' };
  const annotations = { 'sluice.dev/suspended': '{"replaced":{"spec":{"replicas":1}}}' };
  const suspension = JSON.stringify({ metadata: { labels, annotations }, spec: { replicas: 0 } });
  await cluster.kubectl(['patch', 'deployment/shop', '-n', 'team-a', '-p', suspension]);

  await runGuide('uninstall.md', { cwd: home, env });
  expect((await shop()).spec).toEqual(spec);
  await expect.poll(callAsIngress, { timeout: 30_000 }).toBe('ok\n');
});
