// Watches of the view of real Pods, suspended workloads in it, and namespaces that come later.
import { text } from 'node:stream/consumers';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { CHART_NAMESPACE } from '../support/cluster/chart.js';
import { startCluster } from '../support/cluster/cluster.js';
import { stopAll } from '../support/cluster/cluster-world.js';
import {
  API,
  deployment,
  exampleValues,
  grantIn,
  NAMESPACE,
  podsOf,
  prepareNamespace,
  readyPods,
  rulesFor,
  sleeper,
  startWorkloadsGateway,
  VIEW,
  webContainer,
} from '../support/cluster/workloads.js';
import { busyboxImage } from '../support/kubelet/images.js';
import { follow, open, send } from '../support/net/http.js';
import { until } from '../support/processes.js';

const PODS = `/api/v1/namespaces/${NAMESPACE}/pods`;
const SUSPENDS = { labels: { 'sluice.dev/suspend': 'true' } };
const SLEEPERS = ['listed', 'logged', 'run', 'forwarded', 'proxied'];
const FAILING_PROBE = {
  exec: { command: ['sh', '-c', 'echo "the password is wrong"; exit 1'] },
  periodSeconds: 1,
};
let cluster;
let gateway;
/** A second replica, which keeps no watch. */
let reader;

beforeAll(async () => {
  cluster = await startCluster(['alice', 'bob', 'carol', 'leaver'], { images: { busybox: busyboxImage() } });
  await prepareNamespace(cluster);
  await cluster.apply([
    ...['shop', 'billing', 'twin'].map((name) => deployment(name, [sleeper('app')])),
    { ...deployment('twin', [sleeper('app')], { replicas: 0 }), kind: 'StatefulSet' },
    deployment('unready', [sleeper('app', { readinessProbe: FAILING_PROBE })]),
    ...SLEEPERS.map((name) => deployment(name, [webContainer(name)], SUSPENDS)),
    ...grantIn('alice', rulesFor()),
    ...['bob', 'leaver'].flatMap((user) => grantIn(user, rulesFor(undefined, ['shop']))),
    ...grantIn('carol', rulesFor([])),
  ]);
  const { kinds } = exampleValues().config;
  kinds[0].idle = { ...kinds[0].idle, afterSeconds: 4 };
  [gateway, reader] = await Promise.all([
    startWorkloadsGateway(cluster, { kinds, cacheSeconds: 3 }),
    startWorkloadsGateway(cluster, { cacheSeconds: 1, kubernetes: { watch: false } }),
  ]);
  await readyPods(cluster, 'shop');
});
afterAll(() => stopAll(gateway, reader, cluster));

const scale = (name, replicas) =>
  cluster.kubectl(['scale', `deploy/${name}`, '-n', NAMESPACE, `--replicas=${replicas}`]);

async function watch(at, user, query = '') {
  const response = await open(at.url, `${VIEW}${PODS}?watch=true${query}`, at.optionsOf(user));
  if (response.statusCode !== 200) throw new Error(await text(response));
  const stream = follow(response);
  onTestFinished(stream.stop);
  const events = () => stream.text.split('\n').slice(0, -1).map(JSON.parse);
  const named = (wanted) =>
    events().flatMap(({ type, object }) => (type === wanted ? object.metadata.name : []));
  return { events, named };
}

describe('a watch', () => {
  test.each([
    ['from a watch of its own', () => gateway],
    ['by reads', () => reader],
  ])("shows the caller's Pods come and go, and no others, %s", async (_how, at) => {
    await readyPods(cluster, 'shop');
    const { events, named } = await watch(at(), 'bob');
    await Promise.all([scale('billing', 2), scale('shop', 2)]);
    const names = (await readyPods(cluster, 'shop', 2)).map(({ metadata }) => metadata.name);
    await expect.poll(() => names.filter((name) => !named('ADDED').includes(name))).toEqual([]);
    await Promise.all([scale('billing', 1), scale('shop', 1)]);
    await expect.poll(() => names.filter((name) => named('DELETED').includes(name))).toHaveLength(1);
    expect(events().filter(({ object }) => !object.metadata.name.startsWith('shop-'))).toEqual([]);
  });

  test("goes on from another replica's list, with only what has changed since", async () => {
    const list = async () => (await reader.view('alice', `${PODS}?labelSelector=app%3Dtwin`)).json;
    const { metadata, items } = await until(
      async () => (await list()).items[0]?.status.phase === 'Running' && list(),
    );
    await scale('twin', 2);
    const { named } = await watch(
      gateway,
      'alice',
      `&labelSelector=app%3Dtwin&resourceVersion=${metadata.resourceVersion}`,
    );
    await expect.poll(() => named('ADDED')).toHaveLength(1);
    expect(named('ADDED')).not.toContain(items[0].metadata.name);
  });

  test('from a version that it cannot go on from is a 410', async () => {
    const { events } = await watch(gateway, 'bob', '&resourceVersion=12345');
    await expect.poll(events).toMatchObject([{ type: 'ERROR', object: { code: 410 } }]);
  });

  test('marks the end of its initial events', async () => {
    const { events } = await watch(gateway, 'bob', '&sendInitialEvents=true');
    const end = {
      type: 'BOOKMARK',
      object: { metadata: { annotations: { 'k8s.io/initial-events-end': 'true' } } },
    };
    await expect.poll(() => events().slice(0, 2)).toMatchObject([{ type: 'ADDED' }, end]);
  });

  test('loses the Pods of an object when its caller loses the right', async () => {
    const { named } = await watch(gateway, 'leaver');
    const [name] = await until(() => named('ADDED').length > 0 && named('ADDED'));
    await cluster.remove(grantIn('leaver', [])[1]);
    await expect.poll(() => named('DELETED')).toContain(name);
  });
});

test("another tenant's large objects do not break a list of all namespaces", async () => {
  await prepareNamespace(cluster, 'hoarder');
  const large = sleeper('app', { env: [{ name: 'LARGE', value: 'x'.repeat(900_000) }] });
  const paused = (name) => deployment(name, [large], { namespace: 'hoarder', replicas: 0 });
  await cluster.apply(
    [...'abcde'].map(paused).map((each) => ({ ...each, spec: { ...each.spec, paused: true } })),
  );
  const { items } = (
    await reader.view('carol', '/apis/apps/v1/deployments?fieldSelector=metadata.name%3Dshop')
  ).json;
  expect(items).toHaveLength(1);
});

test('a user has at most 64 different watches', async () => {
  const path = (index) => `${VIEW}/api/v1/namespaces/empty-${index}/events?watch=true`;
  const statuses = [];
  for (let index = 0; index < 65; index++) {
    const response = await open(gateway.url, path(index), gateway.optionsOf('carol'));
    onTestFinished(() => response.on('error', () => {}).destroy());
    statuses.push(response.statusCode);
  }
  expect(statuses.slice(-2)).toEqual([200, 429]);
});

test('a bad token gets no list', async () => {
  expect((await gateway.view('bob', PODS, { token: 'made-up' })).status).toBe(401);
});

test('a selector cannot ask about a field that is hidden', async () => {
  expect((await gateway.view('bob', `${PODS}?fieldSelector=spec.nodeName%3Dworker-1`)).status).toBe(400);
});

test('a name that two objects have is refused, with both', async () => {
  const { json } = await gateway.view('alice', `${PODS}/twin/log`);
  expect([json.code, json.message]).toEqual([
    409,
    expect.stringMatching(/deployments\/twin, statefulsets\/twin$/),
  ]);
});

test('the view of one kind that has pods shows its real Pods', async () => {
  const path = `${API}/podviews/deployments/proxy${PODS}`;
  const { items } = (await send(gateway.url, path, gateway.optionsOf('bob'))).json;
  expect(items[0].metadata.name).toMatch(/^shop-/);
});

test.each([
  ['alice', 'Readiness probe failed: the password is wrong'],
  ['carol', 'Readiness probe failed'],
])("a probe's output needs the right to log: %s sees %j", async (user, message) => {
  const events = `/api/v1/namespaces/${NAMESPACE}/events?fieldSelector=reason%3DUnhealthy`;
  const about = ({ involvedObject }) => involvedObject.name.startsWith('unready-');
  await expect
    .poll(async () => (await gateway.view(user, events)).json.items.find(about)?.message.trim())
    .toBe(message);
});

describe.concurrent('a suspended workload', () => {
  const untilSuspended = (name) =>
    until(async () => (await gateway.view('alice', `${PODS}/${name}`)).json.status?.reason === 'Suspended');

  test("is one Running row under its own name, with its template's labels and containers", async ({
    expect,
  }) => {
    await untilSuspended('listed');
    const { items } = (await gateway.view('alice', `${PODS}?labelSelector=app%3Dlisted`)).json;
    const row = {
      metadata: { name: 'listed' },
      spec: { containers: [{ name: 'app' }] },
      status: { phase: 'Running' },
    };
    expect(items).toMatchObject([row]);
  });

  test('is woken by kubectl logs deploy/NAME', async ({ expect }) => {
    await untilSuspended('logged');
    const program = gateway.startKubectl('alice', ['logs', '-f', 'deploy/logged']);
    await expect(program.waitFor(/^logged runs in logged-/).finally(program.stop)).resolves.toBeTruthy();
  });

  test('is woken by kubectl exec', async ({ expect }) => {
    await untilSuspended('run');
    expect((await gateway.kubectl('alice', ['exec', 'run', '--', 'sh', '-c', 'echo $POD'])).stdout).toMatch(
      /^run-/,
    );
  });

  test('is woken by a connection of kubectl port-forward', async ({ expect }) => {
    await untilSuspended('forwarded');
    const program = gateway.startKubectl('alice', ['port-forward', 'forwarded', ':8080']);
    const [, port] = await program.waitFor(/127\.0\.0\.1:(\d+)/);
    expect((await send(`http://127.0.0.1:${port}`, '/').finally(program.stop)).text).toMatch(/^forwarded-/);
  });

  test('is woken by proxy', async ({ expect }) => {
    await untilSuspended('proxied');
    expect((await gateway.call('alice', 'deployments/proxied/proxy/')).text).toMatch(/^proxied-/);
  });

  test('is not woken by a caller who lacks the right to the verb', async ({ expect }) => {
    await untilSuspended('listed');
    expect((await gateway.call('carol', 'deployments/listed/log')).status).toBe(403);
    expect(await podsOf(cluster, 'listed')).toEqual([]);
  });
});

describe('a namespace in which the gateway is not bound', () => {
  const pods = '/api/v1/namespaces/team-b/pods';

  beforeAll(async () => {
    await prepareNamespace(cluster, 'team-b');
    await cluster.apply([
      deployment('late', [sleeper('late')], { namespace: 'team-b' }),
      ...grantIn('bob', rulesFor(), 'team-b'),
    ]);
    await readyPods(cluster, 'late', 1, { inNamespace: 'team-b' });
  });

  test('has its object as one row that says so, beside the Pods of other namespaces', async () => {
    const rows = async () =>
      (await gateway.view('bob', '/api/v1/pods')).json.items.map(({ status }) => status.message);
    await expect
      .poll(rows)
      .toEqual([undefined, expect.stringContaining('lacks a right on pods in namespace "team-b"')]);
  });

  test('is served once it has one binding, with no restart', async () => {
    const account = gateway.chart.find('ServiceAccount').metadata.name;
    const flags = [`--clusterrole=${account}-runtime`, `--serviceaccount=${CHART_NAMESPACE}:${account}`];
    await cluster.kubectl(['create', 'rolebinding', 'sluice', '-n', 'team-b', ...flags]);
    await expect.poll(async () => (await gateway.view('bob', `${pods}/late/log`)).text).toBe('late is up\n');
  });
});
