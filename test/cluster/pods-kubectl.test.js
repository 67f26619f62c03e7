// Stock kubectl on unmodified workloads. `npm run test:node` runs the same suites on a real node.
import { afterAll, beforeAll } from 'vitest';
import { startCluster } from '../support/cluster/cluster.js';
import { aggregate, stopAll } from '../support/cluster/cluster-world.js';
import { addWorkloads, startWorkloadsGateway, tenantsOf, USERS, VIEW } from '../support/cluster/workloads.js';
import { verbsSuite } from '../support/cluster/workloads-suite/verbs.js';
import { viewSuite } from '../support/cluster/workloads-suite/view.js';
import { busyboxImage } from '../support/kubelet/images.js';

let cluster;
let gateway;
let world;

beforeAll(async () => {
  cluster = await startCluster(USERS, {
    images: { busybox: busyboxImage() },
    'enable-aggregator-routing': false,
  });
  await addWorkloads(cluster);
  gateway = await startWorkloadsGateway(cluster, { cacheSeconds: 3, recheckSeconds: 1 });
  // Through the API server, as the chart installs it. The gateway's certificate is the test's own.
  gateway.chart.find('APIService').spec.insecureSkipTLSVerify = true;
  delete gateway.chart.find('APIService').spec.caBundle;
  await aggregate({ cluster, gateway });
  const kubeconfigOf = (user) => cluster.kubeconfig({ token: cluster.tokens[user] }, cluster.url + VIEW);
  world = { cluster, ...tenantsOf(kubeconfigOf) };
});
afterAll(() => stopAll(gateway, cluster));

verbsSuite(() => world);
viewSuite(() => world);
