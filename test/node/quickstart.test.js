import { beforeAll, expect, test } from 'vitest';
import { deployment } from '../support/cluster/quickstart.js';
import { podsOf, prepareNamespace, readyPods } from '../support/cluster/workloads.js';
import { readGuide, runMarkdown } from '../support/docs/guide.js';
import { busyboxImage } from '../support/node/images.js';
import { guideShell } from '../support/node/operator.js';
import { useNodeCluster } from '../support/node/use-cluster.js';

const getCluster = useNodeCluster(['alice'], () => ({ shop: busyboxImage({ WorkingDir: '/tmp' }) }));
let before;

beforeAll(async () => {
  await prepareNamespace(getCluster());
  await getCluster().apply([deployment('shop', 1)]);
  [before] = await readyPods(getCluster(), 'shop');
});

// In two tests, since each waits minutes for replicas to start.
const [throughApiServer, direct] = readGuide('install.md').split('**4. ');

test('the quickstart prints what the guide shows', () =>
  runMarkdown(throughApiServer, guideShell(getCluster())));

test('so does its step for the direct route, through kube-proxy', async () => {
  // Two more replicas that start at once would starve the node's one CPU, and in turn they could outlast Helm's wait.
  await runMarkdown(direct.replace('--set ', '--set replicas=1,'), guideShell(getCluster()));
});

test('it restarts nothing', async () => {
  expect(await podsOf(getCluster(), 'shop')).toMatchObject([
    { metadata: { uid: before.metadata.uid }, status: { containerStatuses: [{ restartCount: 0 }] } },
  ]);
});
