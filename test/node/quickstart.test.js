import { beforeAll, expect, test } from 'vitest';
import { deployment } from '../support/cluster/quickstart.js';
import { podsOf, prepareNamespace, readyPods } from '../support/cluster/workloads.js';
import { runGuide } from '../support/docs/guide.js';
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

test('the quickstart prints what the guide shows', () => runGuide('install.md', guideShell(getCluster())));

test('it restarts nothing', async () => {
  expect(await podsOf(getCluster(), 'shop')).toMatchObject([
    { metadata: { uid: before.metadata.uid }, status: { containerStatuses: [{ restartCount: 0 }] } },
  ]);
});
