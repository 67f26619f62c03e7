// The ready-made values, with the chart's roles and policies. The quickstart's test runs those for Deployments.
import { readFileSync, symlinkSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parse } from 'yaml';
import { CHART, installChart, runHelm } from '../support/cluster/chart.js';
import { startCluster } from '../support/cluster/cluster.js';
import { looseCrd, stopAll } from '../support/cluster/cluster-world.js';
import { examplePath, kindPath } from '../support/cluster/examples.js';
import { readGuide } from '../support/docs/guide.js';
import { startGateway } from '../support/gateway/gateway.js';
import { busyboxImage, sluiceImage } from '../support/kubelet/images.js';
import { send } from '../support/net/http.js';
import { CLI, findProgram, run, scratch, until, VERSION } from '../support/processes.js';

const IMAGE = `registry.example/sluice-gateway:${VERSION}`;
const namespace = 'team-a';
const OPTED_IN = { 'sluice.dev/suspend': 'true' };
const SLOW = { timeout: 90_000 };

const podTemplate = (name) => ({
  metadata: { labels: { app: name } },
  spec: {
    terminationGracePeriodSeconds: 1,
    containers: [
      {
        name: 'app',
        image: 'app',
        command: ['sh', '-c', 'echo ok > health; exec httpd -f -p 8888'],
        ports: [{ containerPort: 8888 }],
        readinessProbe: { httpGet: { path: '/health', port: 8888 } },
      },
    ],
  },
});

let cluster;
let gateway;

const call = (path) => send(gateway.url, kindPath(namespace, path), { token: cluster.tokens.admin });
const untilSpec = (object, key, value) =>
  until(async () => (await cluster.get(object)).spec[key] === value, 60_000);
const untilNoPod = (name) =>
  until(() => !cluster.kubelet.podsIn(namespace).some(({ pod }) => pod.metadata.name === name), 60_000);

beforeAll(async () => {
  const images = {
    [IMAGE]: sluiceImage(),
    app: busyboxImage({ workdir: '/tmp' }),
  };
  cluster = await startCluster([], { images });
  const crd = looseCrd('agents.x-k8s.io', 'v1beta1', 'Sandbox', 'Namespaced');
  crd.metadata.name = 'sandboxes.agents.x-k8s.io';
  crd.spec.names.plural = 'sandboxes';
  await cluster.apply([crd, { apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } }]);
  await cluster.kubectl(['wait', '--for=condition=Established', 'crd', '--all']);

  const kinds = ['statefulsets', 'agent-sandbox']
    .flatMap((name) => parse(readFileSync(examplePath(name, 'values.yaml'), 'utf8')).config.kinds)
    .map((kind) => ({ ...kind, idle: { ...kind.idle, afterSeconds: 3 } }));
  const { settings } = await installChart(cluster, 'sluice', {
    config: { aggregation: false, kinds },
    tls: { enabled: false },
    rbac: { namespaces: [namespace], activityResources: [] },
  });
  gateway = await startGateway(settings);
});
afterAll(() => stopAll(gateway, cluster));

test.concurrent('a StatefulSet, injected as the guide says, is suspended and woken', SLOW, async () => {
  const set = {
    apiVersion: 'apps/v1',
    kind: 'StatefulSet',
    metadata: { name: 'db', namespace, labels: OPTED_IN },
  };
  const spec = { replicas: 1, podManagementPolicy: 'Parallel', selector: { matchLabels: { app: 'db' } } };
  await cluster.apply([{ ...set, spec: { ...spec, serviceName: 'db', template: podTemplate('db') } }]);
  const cwd = scratch();
  symlinkSync(CLI, join(cwd, 'sluice'));
  const PATH = [cwd, dirname(findProgram('kubectl')), process.env.PATH].join(delimiter);
  const env = { PATH, HOME: cwd, IMAGE, KUBECONFIG: cluster.kubeconfig({ token: cluster.tokens.admin }) };
  const [, commands] = /### StatefulSets.*?```sh\n(.*?)```/s.exec(readGuide('serve-another-kind.md'));
  expect(await run('sh', ['-ec', commands], { cwd, env })).toMatchObject({ code: 0 });

  await untilSpec(set, 'replicas', 0);
  await untilNoPod('db-0');
  expect(await call('statefulsets/db/proxy/health')).toMatchObject({ status: 200, text: 'ok\n' });
});

test.concurrent('a Sandbox is suspended and woken, and a spare without the label is not', SLOW, async () => {
  const metadata = { name: 'box', namespace };
  const sandbox = (metadata) => ({
    ...{ apiVersion: 'agents.x-k8s.io/v1beta1', kind: 'Sandbox', metadata },
    spec: { operatingMode: 'Running', service: true, podTemplate: podTemplate(metadata.name) },
    status: { service: metadata.name },
  });
  const box = sandbox({ ...metadata, labels: { 'sluice.dev/enabled': 'true', ...OPTED_IN } });
  const spare = sandbox({ name: 'spare', namespace });
  // The test stands in for the controller, which makes a headless Service, and a Pod while the mode is Running.
  const service = {
    apiVersion: 'v1',
    kind: 'Service',
    metadata,
    spec: { clusterIP: 'None', selector: { app: 'box' } },
  };
  await cluster.apply([spare, box, service]);

  await untilSpec(box, 'operatingMode', 'Suspended');
  const answer = call('sandboxes/box/proxy/health');
  await untilSpec(box, 'operatingMode', 'Running');
  const { metadata: own, spec } = podTemplate('box');
  await cluster.apply([{ apiVersion: 'v1', kind: 'Pod', metadata: { ...metadata, ...own }, spec }]);
  expect(await answer).toMatchObject({ status: 200, text: 'ok\n' });
  expect((await cluster.get(spare)).spec.operatingMode).toBe('Running');
});

test.concurrent.each([
  ['deployments', []],
  ['statefulsets', []],
  ['agent-sandbox', []],
  ['deployments', ['--set', 'config.kinds[0].idle=null,rbac.allNamespaces=true']],
  ['workloads', []],
  ['workloads', ['-f', examplePath('workloads', 'with-agent.yaml')]],
])('Helm installs the values for %s %j', async (name, flags) => {
  const values = ['-f', examplePath(name, 'values.yaml'), '--set', `rbac.namespaces={${namespace}}`];
  // A cluster has room for only one APIService, and these need no Pods.
  const small = ['--set', 'replicas=0,config.aggregation=false,skipCRDs=true'];
  const release = `${name}-${flags.length}`;
  const result = await runHelm(cluster, 'install', release, CHART, ...values, ...small, ...flags);
  expect(result).toMatchObject({ code: 0, stderr: '' });
});
