// The install guide's quickstart, on a cluster that has only a tenant's Deployment. The later tests use what it leaves.
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { looseCrd } from '../support/cluster/cluster-world.js';
import {
  answersDuring,
  beforeTheQuickstart,
  callAsIngress,
  deployment,
  IMAGE,
} from '../support/cluster/quickstart.js';
import { readGuide, runGuide, stepsIn } from '../support/docs/guide.js';
import { canSwitchUser } from '../support/kubelet/sandbox.js';
import { run, runSluice, until, write } from '../support/processes.js';

const SLOW = { timeout: 150_000 };

let cluster;
let home;
let env;

beforeAll(async () => {
  ({ cluster, home, env } = await beforeTheQuickstart());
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

const follow = (guide) => runGuide(guide, { cwd: home, env });

/** Runs the first `sh` block under a heading of a guide. */
async function runSection(guide, heading) {
  const [, commands] = /```sh\n(.*?)```/s.exec(readGuide(guide).split(`## ${heading}\n`)[1]);
  expect(await run('sh', ['-ec', commands], { cwd: home, env })).toMatchObject({ code: 0 });
}

/** Gives the log of its Pod. */
async function helmTest() {
  const { code } = await run('helm', ['test', 'sluice', '-n', 'sluice', '--timeout', '50s'], { env });
  const log = await cluster.kubectl(['logs', 'sluice-check', '-n', 'sluice']);
  expect({ code, log }).toMatchObject({ code: 0 });
  return log;
}

/** Replicas of an earlier revision answer until they have drained. */
const rolledOut = () =>
  until(
    () => cluster.kubelet.podsIn('sluice').filter(({ containers }) => containers.gateway).length === 2,
    60_000,
  );

async function readyEndpoints() {
  const slices = '/apis/discovery.k8s.io/v1/namespaces/team-a/endpointslices';
  const { items } = await cluster.mustCall('GET', slices);
  return items.flatMap(({ endpoints }) => endpoints ?? []).map(({ conditions }) => conditions.ready);
}

describe('the quickstart', () => {
  const podNames = () => cluster.kubectl(['get', 'pods', '-n', 'team-a', '-o', 'name']);
  let podsBefore;
  let answers;
  let checked;

  test('prints what the guide shows', SLOW, async () => {
    podsBefore = await podNames();
    answers = await answersDuring(cluster, () => follow('install.md'));
  });

  test('never takes down an app that has traffic of its own', () => {
    expect(answers).toEqual(['ok\n']);
  });

  test('takes six commands to the first log line', () => {
    expect(stepsIn(readGuide('install.md')).findIndex(({ shown }) => shown.includes('listening'))).toBe(5);
  });

  test('ends on the direct route, which the sluice command takes by itself', async () => {
    const args = ['describe', 'deployments/shop', '-n', 'team-a', '--kubeconfig', 'alice.kubeconfig'];
    expect((await run('sluice', args, { cwd: home, env })).stdout).toMatch(/^Route: +direct .*:30443/m);
  });

  test('replaces no Pod of the app', async () => {
    expect(await podNames()).toBe(podsBefore);
  });

  test('installs no CRD', async () => {
    expect(await cluster.kubectl(['get', 'crd', '-o', 'name'])).toBe('');
  });

  test("leaves both of the chart's replicas ready, with no warning in their logs", async () => {
    await rolledOut();
    const logs = cluster.kubelet.podsIn('sluice').map(({ containers }) => containers.gateway.log());
    const { status } = await cluster.get({
      ...deployment(),
      metadata: { name: 'sluice', namespace: 'sluice' },
    });
    expect([status.readyReplicas, logs.join('').match(/.*"level":"(warn|error)".*/g)]).toEqual([2, null]);
  });

  test('leaves the app as one that is never suspended', async () => {
    const { activity } = JSON.parse((await alice('describe', '-o', 'json')).stdout);
    expect(activity.notSuspended).toBe('it lacks the label sluice.dev/suspend=true');
  });

  test('passes helm test, whose Pod has reached the app', async () => {
    checked = await helmTest();
    expect(checked).toMatch(/^ok +pod .*team-a\/shop-.*failed: 0, warnings: 0, not tried: 0$/ms);
  });

  test('has a helm test that reaches the public address', () => {
    expect(checked).toMatch(/^ok +public-url .*:30443 leads to this gateway$/m);
  });

  test('has a helm test that checks the rights for Pods, and nothing of Instances', () => {
    expect(checked).toContain('may get, create pods/exec in team-a');
    expect(checked).not.toMatch(/faros|instance|template|secret|services/i);
  });
});

test('the commands of use-kubectl.md print what it shows', async () => {
  await follow('use-kubectl.md');
});

test('someone who was granted nothing is refused', async () => {
  expect(await as('carol', 'logs', 'shop')).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/carol/),
  });
});

test('the guide to access gives a tenant one Deployment', async () => {
  await runSection('give-access.md', 'To one workload');
  await expect.poll(async () => (await as('bob', 'exec', 'shop', '--', 'ls')).stdout).toBe('health\n');
});

test("the guide's one binding adds a namespace", async () => {
  const other = deployment('shop', 1);
  other.metadata = { name: 'shop', namespace: 'team-b', labels: { 'sluice.dev/enabled': 'true' } };
  await cluster.apply([{ apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'team-b' } }, other]);
  const logs = () => as('admin', 'logs', 'shop', '-n', 'team-b');
  expect((await logs()).stderr).toMatch(/the gateway itself lacks a right/);
  await runSection('install.md', 'Add a namespace');
  await expect.poll(async () => (await logs()).stdout, { timeout: 20_000 }).toContain('listening');
});

test('the commands of suspend-idle-workloads.md print what it shows', SLOW, async () => {
  await follow('suspend-idle-workloads.md');
});

test('the commands of add-the-agent.md print what it shows, and never take the app down', SLOW, async () => {
  await cluster.kubectl(['rollout', 'status', 'deployment/shop', '-n', 'team-a']);
  expect(await answersDuring(cluster, () => follow('add-the-agent.md'))).toEqual(['ok\n']);
  await rolledOut();
});

test('with the agent, helm test reaches the app through its Service', async () => {
  expect(await helmTest()).toMatch(/^ok +pod .*team-a\/shop-sluice.*failed: 0, .*not tried: 0$/ms);
});

test('describe --check works through the API server', async () => {
  expect((await alice('describe', '--check')).stdout).toMatch(/^app +exec +yes +yes$/m);
});

test('a Deployment without the label is not served', async () => {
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
    // For two minutes after the wake above, a call would wait for the app.
    await cluster.kubectl(['annotate', 'deployment/shop', '-n', 'team-a', 'sluice.dev/woken-']);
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

test("the guide's commands take the agent out again", async () => {
  await runSection('add-the-agent.md', 'Remove it');
  const { containers, initContainers } = (await shop()).spec.template.spec;
  expect([containers[0].command, initContainers]).toEqual([['sh', '-c'], undefined]);
});

test('the commands of use-the-direct-route.md print what it shows', SLOW, async () => {
  const [route, policy] = ['HTTPRoute', 'BackendTLSPolicy'].map((kind) =>
    looseCrd('gateway.networking.k8s.io', 'v1', kind, 'Namespaced'),
  );
  policy.spec.names.plural = 'backendtlspolicies';
  policy.metadata.name = 'backendtlspolicies.gateway.networking.k8s.io';
  for (const crd of [route, policy]) {
    crd.metadata.annotations = { 'api-approved.kubernetes.io': 'unapproved, for a test' };
    await cluster.apply([crd]);
    await cluster.reaches(crd, 'Established');
  }
  await follow('use-the-direct-route.md');
});

test('uninstalling by the guide wakes a suspended app, and changes nothing else of it', SLOW, async () => {
  const { spec } = await shop();
  // As the gateway would in half an hour.
  const labels = { 'sluice.dev/enabled': 'true', 'sluice.dev/suspend': 'true' };
  const annotations = { 'sluice.dev/suspended': '{"replaced":{"spec":{"replicas":1}}}' };
  const suspension = JSON.stringify({ metadata: { labels, annotations }, spec: { replicas: 0 } });
  await cluster.kubectl(['patch', 'deployment/shop', '-n', 'team-a', '-p', suspension]);

  await follow('uninstall.md');
  expect((await shop()).spec).toEqual(spec);
  await expect.poll(() => callAsIngress(cluster), { timeout: 30_000 }).toBe('ok\n');
});
