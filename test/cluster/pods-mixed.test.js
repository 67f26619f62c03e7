// `pods` beside the agent, by labels, and below other owners.
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startCluster } from '../support/cluster/cluster.js';
import { looseCrd, stopAll } from '../support/cluster/cluster-world.js';
import { grant } from '../support/cluster/rbac.js';
import {
  API,
  deployment,
  exampleValues,
  grantIn,
  inject,
  NAMESPACE,
  podsOf,
  prepareNamespace,
  readyPods,
  rulesFor,
  sleeper,
  startWorkloadsGateway,
  webContainer,
} from '../support/cluster/workloads.js';
import { busyboxImage, sluiceImage } from '../support/kubelet/images.js';
import { send } from '../support/net/http.js';
import { ROOT, until } from '../support/processes.js';

const FAROS = 'infrastructure.faros.sh';
const custom = (kind, name) => ({
  apiVersion: 'example.com/v1',
  kind,
  metadata: { name, namespace: NAMESPACE },
});
const kindOf = (resource, pods) => ({
  ...{ group: 'example.com', version: 'v1', resource, namespaced: true, runtimeNamespace: '{namespace}' },
  pods: { verbs: ['log'], ...pods },
});
const unlabelled = (name, metadata) => {
  const made = deployment(name, [sleeper(name)]);
  return { ...made, metadata: { ...made.metadata, labels: {}, ...metadata } };
};

let cluster;
let gateway;

beforeAll(async () => {
  cluster = await startCluster(['alice', 'carol'], {
    images: { busybox: busyboxImage(), sluice: sluiceImage() },
  });
  const crds = ['Database', 'Release'].map((kind) => looseCrd('example.com', 'v1', kind, 'Namespaced'));
  await cluster.apply(crds);
  await cluster.kubectl(['apply', '-f', join(ROOT, 'config/crds')]);
  await cluster.kubectl(['wait', '--for=condition=Established', 'crd', '--all']);
  await prepareNamespace(cluster);

  const annotations = {
    'sluice.dev/pods': JSON.stringify({ verbs: ['log', 'exec'], labels: { app: '{name}' } }),
  };
  const everything = [{ apiGroups: ['example.com', FAROS], resources: ['*'], verbs: ['*'] }];
  await cluster.apply([
    deployment('sandbox', [webContainer('sandbox'), sleeper('helper')], { replicas: 0 }),
    deployment('renamed', [{ ...webContainer('renamed'), name: 'web' }, sleeper('app')], { replicas: 0 }),
    deployment('plain', [webContainer('plain')]),
    ...[custom('Database', 'db'), custom('Release', 'picked')],
    { apiVersion: `${FAROS}/v1alpha1`, kind: 'Template', metadata: { name: 'bare', annotations }, spec: {} },
    {
      apiVersion: `${FAROS}/v1alpha1`,
      kind: 'Instance',
      metadata: { name: 'guest' },
      spec: { template: 'bare' },
    },
    ...grantIn('alice', rulesFor()),
    ...grant('alice', everything, { name: 'custom' }),
    ...grantIn('carol', rulesFor([])),
  ]);
  const { metadata } = await cluster.get(custom('Database', 'db'));
  const owner = {
    apiVersion: 'example.com/v1',
    kind: 'Database',
    name: 'db',
    uid: metadata.uid,
    controller: true,
  };
  await cluster.apply([
    unlabelled('engine', { ownerReferences: [owner] }),
    unlabelled('picked'),
    unlabelled('guest'),
  ]);
  await Promise.all([inject(cluster, 'sandbox', 'app'), inject(cluster, 'renamed', 'web')]);

  const kinds = [
    ...exampleValues('with-agent.yaml').config.kinds,
    kindOf('databases'),
    kindOf('releases', { labels: { app: '{name}' } }),
  ];
  const instances = { pods: { instances: { enabled: true } } };
  gateway = await startWorkloadsGateway(cluster, { kinds, runtimeNamespace: NAMESPACE }, instances);
  await Promise.all(
    ['sandbox', 'renamed', 'plain', 'engine', 'picked', 'guest'].map((name) => readyPods(cluster, name)),
  );
  await until(async () => (await call('alice', 'sandbox/process?component=app')).status === 200);
});
afterAll(() => stopAll(gateway, cluster));

const call = (user, path, options) => gateway.call(user, `deployments/${path}`, options);
const start = (path) =>
  call('alice', path, {
    method: 'POST',
    body: { action: 'start', argv: ['true'] },
    headers: { 'Idempotency-Key': 'k' },
  });

describe('an object that has the agent', () => {
  test.each(['log', 'log?container=app'])(
    'gets %s from it, with get alone, as without pods',
    async (path) => {
      expect((await call('carol', `sandbox/${path}`)).text).toMatch(/^sandbox runs in/);
    },
  );

  test("gets its other container's log from Kubernetes", async () => {
    expect((await call('alice', 'sandbox/log?container=helper')).text).toBe('helper is up\n');
  });

  test.each(['log?container=helper', 'log?previous=true'])('needs the right to log for %s', async (path) => {
    expect((await call('carol', `sandbox/${path}`)).json.message).toContain('cannot get deployments/log');
  });

  test('starts a command in it, and in no other container', async () => {
    const answers = await Promise.all([start('sandbox/exec'), start('sandbox/exec?container=helper')]);
    expect(answers.map(({ status }) => status)).toEqual([200, 400]);
  });

  test("does not take a container that only has its component's name for the agent's", async () => {
    expect((await call('alice', 'renamed/log?container=app')).text).toBe('app is up\n');
  });

  test('is proxied by its Service', async () => {
    expect((await call('carol', 'sandbox/proxy/')).text).toMatch(/^sandbox-/);
  });

  test.each([
    ['app', 'app'],
    ['helper', undefined],
  ])('runs kubectl exec -c %s by the component %s', async (container, component) => {
    const [{ metadata }] = await podsOf(cluster, 'sandbox');
    const program = container === 'app' ? 'hostname' : 'uname';
    await gateway.kubectl('alice', ['exec', metadata.name, '-c', container, '--', program]);
    const finished = () =>
      gateway.logs().find(({ event, argv }) => event === 'finish' && argv?.[0] === program);
    await expect.poll(finished).toMatchObject({ state: 'succeeded' });
    expect(finished().component).toBe(component);
  });

  test('lists its component', async () => {
    expect(Object.keys((await call('carol', 'sandbox')).json.components)).toEqual(['app']);
  });
});

describe('an object of that kind without the agent', () => {
  test('marks the verbs that Pods serve', async () => {
    const marked = Object.entries((await call('carol', 'plain')).json.verbs).filter(([, verb]) => verb.pods);
    expect(marked.map(([name]) => name)).toEqual(['log', 'exec', 'portforward', 'proxy']);
  });

  test('lists no component', async () => {
    expect((await call('carol', 'plain')).json.components).toEqual({});
  });

  test('is proxied by its Pod', async () => {
    expect((await call('alice', 'plain/proxy/')).text).toMatch(/^plain-/);
  });

  test.each(['log', 'proxy/'])('does not open %s with get alone', async (path) => {
    expect((await call('carol', `plain/${path}`)).status).toBe(403);
  });
});

test('a custom object has the Pods of the Deployment that it owns', async () => {
  expect((await gateway.call('alice', 'databases/db/log')).text).toBe('engine is up\n');
});

test('an object that owns nothing has the Pods that its labels pick', async () => {
  expect((await gateway.call('alice', 'releases/picked/log')).text).toBe('picked is up\n');
});

describe('an Instance whose Template has only the annotation', () => {
  test('has its verbs', async () => {
    const { text } = await send(gateway.url, `${API}/instances/guest/log`, gateway.optionsOf('alice'));
    expect(text).toBe('guest is up\n');
  });

  test.each(['all', 'instances'])('takes kubectl exec in the view of %s', async (view) => {
    const server = ['--server', `${gateway.url}${API}/podviews/${view}/proxy`];
    expect((await gateway.kubectl('alice', [...server, 'exec', 'guest', '--', 'echo', 'hi'])).stdout).toBe(
      'hi\n',
    );
  });

  test('has no verb that the annotation leaves out', async () => {
    expect(
      (await send(gateway.url, `${API}/instances/guest/proxy/`, gateway.optionsOf('alice'))).status,
    ).toBe(404);
  });
});

test('the view shows the Pods of all these kinds at once', async () => {
  const { items } = (await gateway.view('alice', `/api/v1/namespaces/${NAMESPACE}/pods`)).json;
  expect(items.map(({ metadata }) => metadata.labels.app)).toEqual([
    'engine',
    'guest',
    'picked',
    'plain',
    'renamed',
    'sandbox',
  ]);
});
