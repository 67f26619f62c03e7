// What the quickstart begins with: a cluster with a tenant's Deployments, and a shell's folder and variables.
import { copyFileSync, symlinkSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { busyboxImage, sluiceImage } from '../kubelet/images.js';
import { CLI, findProgram, ROOT, scratch, VERSION, write } from '../processes.js';
import { startCluster } from './cluster.js';

const REGISTRY = 'registry.example';
export const IMAGE = `${REGISTRY}/sluice-gateway:${VERSION}`;
const APP =
  'test -e broken && exit 1; echo ok > health; echo "shop is listening on 8080"; exec httpd -f -p 8080';

const namespace = {
  apiVersion: 'v1',
  kind: 'Namespace',
  metadata: { name: 'team-a', labels: { 'pod-security.kubernetes.io/enforce': 'restricted' } },
};

export const deployment = (name, replicas) => ({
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

export async function beforeTheQuickstart() {
  const images = { [IMAGE]: sluiceImage(), shop: busyboxImage({ workdir: '/tmp' }) };
  const cluster = await startCluster(['alice', 'bob', 'carol'], { images });
  await cluster.apply([namespace]);
  const input = JSON.stringify({
    apiVersion: 'v1',
    kind: 'List',
    items: [deployment('shop', 1), deployment('billing', 0)],
  });
  await cluster.kubectl(['apply', '-f', '-'], { input });
  await cluster.kubectl(['rollout', 'status', 'deployment/shop', '-n', 'team-a', '--timeout=30s']);

  const home = scratch();
  symlinkSync(join(ROOT, 'config'), join(home, 'config'));
  symlinkSync(CLI, join(home, 'kubectl-sluice'));
  write(home, 'ca.crt', cluster.ca.cert);
  for (const [user, token] of Object.entries(cluster.tokens))
    copyFileSync(cluster.kubeconfig({ token }), join(home, `${user}.kubeconfig`));
  const folders = [home, ...['kubectl', 'helm'].map((name) => dirname(findProgram(name)))];
  symlinkSync(CLI, join(home, 'sluice'));
  const env = {
    HOME: home,
    PATH: [...folders, process.env.PATH].join(delimiter),
    KUBECONFIG: join(home, 'admin.kubeconfig'),
    REGISTRY,
    IMAGE,
  };
  return { cluster, home, env };
}

/** Calls a ready Pod of the app, past Sluice. It tries again if that Pod has ended since the list. */
export async function callAsIngress(cluster, tries = 2) {
  const { items } = await cluster.mustCall('GET', '/api/v1/namespaces/team-a/pods?labelSelector=app%3Dshop');
  const isReady = ({ type, status }) => type === 'Ready' && status === 'True';
  const pod = items.find(
    ({ metadata, status }) => !metadata.deletionTimestamp && status.conditions?.some(isReady),
  );
  if (!pod) return 'no Pod is ready';
  return fetch(`http://${pod.status.podIP}:8080/health`)
    .then((response) => response.text())
    .catch((error) => (tries > 1 ? callAsIngress(cluster, tries - 1) : error.message));
}

/** The different answers that the app's own customers get while `work` runs. */
export async function answersDuring(cluster, work) {
  const answers = new Set();
  let isOver = false;
  const customers = (async () => {
    for (; !isOver; await sleep(200)) answers.add(await callAsIngress(cluster));
  })();
  await work().finally(() => {
    isOver = true;
  });
  await customers;
  return [...answers];
}
