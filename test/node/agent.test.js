// The guides that follow the quickstart, from suspending to uninstalling. Each test goes on from the one before.
import { beforeAll, describe, expect, test } from 'vitest';
import { runHelm } from '../support/cluster/chart.js';
import { callAsIngress, deployment } from '../support/cluster/quickstart.js';
import { ENABLED, NAMESPACE, prepareNamespace, readyPods } from '../support/cluster/workloads.js';
import { runGuide } from '../support/docs/guide.js';
import { follow, open } from '../support/net/http.js';
import { IMAGE } from '../support/node/cluster.js';
import { busyboxImage } from '../support/node/images.js';
import { guideShell, installSmall } from '../support/node/operator.js';
import { useNodeCluster } from '../support/node/use-cluster.js';
import { runSluice, scratch, write } from '../support/processes.js';

const STOP_SIGNALS = ['QUIT', 'INT'];

const getCluster = useNodeCluster(['alice'], () => ({
  shop: busyboxImage({ WorkingDir: '/tmp' }),
  ...Object.fromEntries(
    STOP_SIGNALS.map((signal) => [
      signal.toLowerCase(),
      busyboxImage({ WorkingDir: '/tmp', StopSignal: `SIG${signal}` }),
    ]),
  ),
}));

const kubectl = (...args) => getCluster().kubectl(['-n', NAMESPACE, ...args]);
const followGuide = (name) => runGuide(name, guideShell(getCluster()));

function alice(verb, ...args) {
  const KUBECONFIG = getCluster().kubeconfig({ token: getCluster().tokens.alice });
  return runSluice([verb, 'deployments/shop', '-n', NAMESPACE, ...args], { env: { KUBECONFIG } });
}

/** A replica of an earlier revision answers until it has drained. */
const rolledOut = () =>
  expect
    .poll(() =>
      getCluster().kubectl(['get', 'pods', '-n', 'sluice', '-l', 'pod-template-hash', '-o', 'name']),
    )
    .toMatch(/^\S+\n$/);

beforeAll(async () => {
  const cluster = getCluster();
  await prepareNamespace(cluster);
  await kubectl('label', 'namespace', NAMESPACE, 'pod-security.kubernetes.io/enforce=restricted');
  const shop = deployment('shop', 1);
  shop.metadata.labels = ENABLED;
  await cluster.apply([shop]);
  await installSmall(cluster);
  await kubectl('create', 'rolebinding', 'alice-sluice', '--clusterrole', 'sluice-user', '--user', 'alice');
  await readyPods(cluster, 'shop');
});

test('a workload is suspended and woken as the guide shows', () => followGuide('suspend-idle-workloads.md'));

describe('an injected app', () => {
  test('is rolled out as the guide shows', async () => {
    await followGuide('add-the-agent.md');
    await rolledOut();
  });

  test('answers through its Service', async () => {
    expect(await alice('call', 'proxy/health')).toMatchObject({ code: 0, stdout: 'ok\n' });
  });

  test('gives its log', async () => {
    expect((await alice('logs')).stdout).toContain('shop is listening on 8080');
  });

  test("runs a command as the agent's child, and as the app's user", async () => {
    const script = String.raw`id -u; tr '\0' ' ' </proc/$PPID/cmdline`;
    expect((await alice('exec', '--', 'sh', '-c', script)).stdout).toMatch(/^1234\n.*cli\.js agent /);
  });

  test('is restarted by the agent, within its container', async () => {
    const pidOf = async () =>
      (await kubectl('exec', 'deploy/shop', '--', 'sh', '-c', 'pidof httpd; true')).trim();
    const before = await pidOf();
    await alice('call', 'restart', '-X', 'POST');
    await expect.poll(pidOf).toMatch(new RegExp(`^(?!${before}$)\\d+$`));
    const [{ status }] = await readyPods(getCluster(), 'shop');
    expect(status.containerStatuses[0].restartCount).toBe(0);
  });
});

test('helm test passes, and has reached the injected app', async () => {
  const { code } = await runHelm(getCluster(), 'test', 'sluice', '-n', 'sluice');
  const log = await getCluster().kubectl(['logs', 'sluice-check', '-n', 'sluice']);
  expect({ code, log }).toEqual({ code: 0, log: expect.stringMatching(/^ok +pod .*team-a\/shop-sluice/m) });
});

test.each(STOP_SIGNALS)("an image's STOPSIGNAL of %s reaches an injected app", async (signal) => {
  const cluster = getCluster();
  const name = signal.toLowerCase();
  const app = deployment(name, 0);
  const traps = ['TERM', ...STOP_SIGNALS].map((it) => `trap "echo got ${it}; exit" ${it}`);
  const script = `${traps.join('; ')}; echo ok >health; httpd -f -p 8080 & wait`;
  app.spec.template.spec.terminationGracePeriodSeconds = 60;
  Object.assign(app.spec.template.spec.containers[0], { image: name, args: [script] });
  await cluster.apply([app]);
  const { stdout } = await runSluice(['inject', '-', '--image', IMAGE], { input: JSON.stringify(app) });
  const file = write(scratch(), 'injected.yaml', stdout);
  await kubectl('apply', '-f', file, '-l', `sluice.dev/deployment=${name}`);
  await kubectl('patch', 'deployment', name, '--patch-file', file);
  await kubectl('scale', 'deployment', name, '--replicas=1');

  const [{ metadata }] = await readyPods(cluster, name);
  const path = `/api/v1/namespaces/${NAMESPACE}/pods/${metadata.name}/log?follow=true`;
  const log = follow(await open(cluster.url, path, { ca: cluster.ca.cert, token: cluster.tokens.admin }));
  await cluster.remove(app);
  await log.ending;
  expect(log.text.match(/^got .*/gm)).toEqual([`got ${signal}`]);
});

describe('uninstalling', () => {
  beforeAll(async () => {
    // As the gateway would in half an hour.
    const labels = { 'sluice.dev/suspend': 'true' };
    const annotations = { 'sluice.dev/suspended': '{"replaced":{"spec":{"replicas":1}}}' };
    const suspension = { metadata: { labels, annotations }, spec: { replicas: 0 } };
    await kubectl('patch', 'deployment/shop', '-p', JSON.stringify(suspension));
    await readyPods(getCluster(), 'shop', 0);
  });

  test('prints what the guide shows', () => followGuide('uninstall.md'));

  test('has woken a suspended app, which runs on without the gateway', async () => {
    await readyPods(getCluster(), 'shop');
    expect(await callAsIngress(getCluster())).toBe('ok\n');
  });
});
