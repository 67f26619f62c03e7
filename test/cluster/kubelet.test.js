import { afterAll, beforeAll, beforeEach } from 'vitest';
import { startCluster } from '../support/cluster/cluster.js';
import { busyboxImage } from '../support/kubelet/images.js';
import { kubeletSuite } from '../support/kubelet/suite.js';

let cluster;
beforeAll(async () => {
  cluster = await startCluster([], { images: { busybox: busyboxImage() } });
});
afterAll(() => cluster?.stop());
beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(cluster.kubelet.describe())));

kubeletSuite(() => cluster, { timeout: 60_000 });
