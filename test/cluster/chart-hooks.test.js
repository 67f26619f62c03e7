// Helm's hooks wake what a release has suspended, before the release loses the means to.
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { CHART, runHelm } from '../support/cluster/chart.js';
import { pathOf, startCluster } from '../support/cluster/cluster.js';
import { examplePath } from '../support/cluster/examples.js';
import { sluiceImage } from '../support/kubelet/images.js';
import { VERSION } from '../support/processes.js';

const labels = { 'sluice.dev/enabled': 'true', 'sluice.dev/suspend': 'true' };
const template = { metadata: { labels }, spec: { containers: [{ name: 'app', image: 'none' }] } };
const shop = {
  ...{ apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name: 'shop', namespace: 'default', labels } },
  // Paused, so that it needs no Pods.
  spec: { paused: true, selector: { matchLabels: labels }, template },
};
let cluster;

async function helm(...args) {
  expect(await runHelm(cluster, ...args, '-n', 'sluice', '--timeout', '50s')).toMatchObject({ code: 0 });
}

/** No gateway runs, so only a hook can wake. */
const upgrade = (...settings) =>
  helm(
    ...[
      'upgrade',
      '--install',
      'sluice',
      CHART,
      '--create-namespace',
      '-f',
      examplePath('deployments', 'values.yaml'),
    ],
    ...['--set', ['replicas=0,config.aggregation=false,rbac.namespaces={default}', ...settings].join()],
  );

function suspend() {
  const annotations = { 'sluice.dev/suspended': '{"replaced":{"spec":{"replicas":3}}}' };
  const body = { metadata: { annotations }, spec: { replicas: 0 } };
  return cluster.mustCall('PATCH', pathOf(shop), body, 'application/merge-patch+json');
}
const replicas = async () => (await cluster.get(shop)).spec.replicas;

beforeAll(async () => {
  cluster = await startCluster([], { images: { [`sluice-gateway:${VERSION}`]: sluiceImage() } });
  await cluster.apply([shop]);
});
afterAll(() => cluster?.stop());
beforeEach(async ({ onTestFailed }) => {
  onTestFailed(() => console.error(cluster.kubelet.describe()));
  await upgrade();
  await suspend();
});

test.each([
  ['changes only afterSeconds', 0, 'config.kinds[0].idle.afterSeconds=60'],
  ['removes idle', 3, 'config.kinds[0].idle=null'],
  ['changes suspend', 3, 'config.kinds[0].idle.suspend.spec.replicas=1'],
  ['drops the namespace', 3, 'rbac.namespaces={sluice}'],
])('an upgrade that %s leaves %d replicas', async (_title, count, setting) => {
  await upgrade(setting);
  expect(await replicas()).toBe(count);
});

test.each([
  ['another afterSeconds', 0, 'config.kinds[0].idle.afterSeconds=60'],
  ['no idle', 3, 'config.kinds[0].idle=null'],
])('a rollback to a release with %s leaves %d replicas', async (_title, count, setting) => {
  await upgrade(setting);
  await upgrade();
  await suspend();
  await helm('rollback', 'sluice');
  expect(await replicas()).toBe(count);
});

test('an upgrade from a release that kept no digest wakes', async () => {
  await cluster.kubectl(['patch', 'configmap', 'sluice', '-n', 'sluice', '-p', '{"data":{"suspends":null}}']);
  await upgrade();
  expect(await replicas()).toBe(3);
});
