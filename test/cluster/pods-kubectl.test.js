// Stock kubectl on unmodified workloads. `npm run test:node` runs the same suites on a real node.
import { afterAll, beforeAll } from 'vitest';
import { startCluster } from '../support/cluster/cluster.js';
import { stopAll } from '../support/cluster/cluster-world.js';
import { addWorkloads, startWorkloadsGateway, USERS } from '../support/cluster/workloads.js';
import { verbsSuite } from '../support/cluster/workloads-suite/verbs.js';
import { viewSuite } from '../support/cluster/workloads-suite/view.js';
import { busyboxImage } from '../support/kubelet/images.js';

let cluster;
let gateway;

beforeAll(async () => {
  cluster = await startCluster(USERS, { images: { busybox: busyboxImage() } });
  await addWorkloads(cluster);
  gateway = await startWorkloadsGateway(cluster, { cacheSeconds: 3, recheckSeconds: 1 });
});
afterAll(() => stopAll(gateway, cluster));

verbsSuite(() => ({ cluster, ...gateway }));
viewSuite(() => ({ cluster, ...gateway }));
