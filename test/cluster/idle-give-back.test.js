// Only what opts in is suspended, and what Sluice has suspended it gives back. The gateway has the chart's rights and policies.
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, test } from 'vitest';
import { pathOf } from '../support/cluster/cluster.js';
import { startClusterWorld, startSluiceCluster, stopAll } from '../support/cluster/cluster-world.js';
import { idleSettings, NAMESPACE, tenants } from '../support/cluster/idle-deployments.js';
import { GROUP, template } from '../support/gateway/manifests.js';
import { send } from '../support/net/http.js';
import { runSluice, scratch, until, write } from '../support/processes.js';

const ENABLED = { 'sluice.dev/enabled': 'true' };
const OPTED_IN = { 'sluice.dev/suspend': 'true' };
const SUSPENDED = 'sluice.dev/suspended';
const RIGHTS = {
  rbac: { namespaces: [NAMESPACE], patchEverywhere: true },
  idle: { instances: { enabled: true, fields: ['spec.values.replicas', 'spec.values.off'] } },
};
const [deployments] = idleSettings({ afterSeconds: 2, selector: OPTED_IN }).kinds;
const KINDS = ['deployments', 'statefulsets'].map((resource) => ({
  ...deployments,
  resource,
  selector: ENABLED,
}));
let cluster;
let world;

beforeAll(async () => {
  cluster = await startSluiceCluster(['alice', 'bob']);
  await cluster.apply(tenants());
  world = await startClusterWorld(cluster, { kinds: KINDS, kubernetes: { watch: true } }, RIGHTS);
});
afterAll(() => stopAll(world, cluster));

function workload(
  name,
  { kind = 'Deployment', labels = { ...ENABLED, ...OPTED_IN }, annotations, ...more } = {},
) {
  const pod = { metadata: { labels: { app: name } }, spec: { containers: [{ name: 'app', image: 'app' }] } };
  const spec = { replicas: 3, selector: { matchLabels: { app: name } }, template: pod, ...more };
  return { apiVersion: 'apps/v1', kind, metadata: { name, namespace: NAMESPACE, labels, annotations }, spec };
}

const create = (object) => cluster.apply([object]).then(() => object);
const patch = (object, body) =>
  cluster.mustCall('PATCH', pathOf(object), body, 'application/merge-patch+json');
const specOf = async (object) => (await cluster.get(object)).spec;
const isSuspended = async (object) => SUSPENDED in ((await cluster.get(object)).metadata.annotations ?? {});
const suspension = (object) =>
  until(() => sleep(100).then(() => isSuspended(object)), 30_000).then(() => object);
const wake = (object) => until(() => sleep(100).then(async () => !(await isSuspended(object))), 30_000);

async function notSuspended({ kind, metadata: { name } }) {
  const path = `/apis/subresources.sluice.dev/v1alpha1/namespaces/${NAMESPACE}/${kind.toLowerCase()}s/${name}`;
  return (await send(world.gateway.url, path, { token: cluster.tokens.admin })).json.activity.notSuspended;
}

describe.concurrent('a workload', () => {
  const LOSES_CLAIMS = {
    kind: 'StatefulSet',
    persistentVolumeClaimRetentionPolicy: { whenScaled: 'Delete' },
  };
  test.for([
    ['has not opted in', 'own-traffic', { labels: ENABLED }, 'it lacks the label sluice.dev/suspend=true'],
    ['would lose its claims', 'claims', LOSES_CLAIMS, 'whenScaled is Delete'],
  ])('that %s stays up, and says why', async ([_title, name, options, reason], { expect }) => {
    const object = await create(workload(name, options));
    await suspension(await create(workload(`${name}-later`, { kind: options.kind })));
    await sleep(1000);
    expect([(await specOf(object)).replicas, await notSuspended(object)]).toEqual([
      3,
      expect.stringContaining(reason),
    ]);
  });

  test.for(['suspend', 'enabled'])(
    'is given back when it loses the label sluice.dev/%s',
    async (key, { expect }) => {
      const object = await suspension(await create(workload(`loses-${key}`)));
      await patch(object, { metadata: { labels: { [`sluice.dev/${key}`]: null } } });
      await wake(object);
      expect((await specOf(object)).replicas).toBe(3);
    },
  );

  test('that no label marks is given back, though the gateway never saw it suspended', async ({ expect }) => {
    const annotations = { [SUSPENDED]: '{"replaced":{"spec":{"replicas":2}}}' };
    const object = await create(workload('stranded', { labels: {}, annotations, replicas: 0 }));
    await wake(object);
    expect((await specOf(object)).replicas).toBe(2);
  });

  test.for([
    ['suspended', async () => {}],
    [
      'woken',
      (object) =>
        patch(object, { metadata: { labels: { 'sluice.dev/suspend': null } } }).then(() => wake(object)),
    ],
  ])('takes a server-side apply once it is %s', async ([name, change], { expect }) => {
    const apply = (replicas) =>
      cluster.kubectl(['apply', '--server-side', '-f', '-'], {
        input: JSON.stringify(workload(name, { replicas })),
      });
    await apply(3);
    await change(await suspension(workload(name)));
    await expect.poll(() => apply(5)).toContain('serverside-applied');
  });
});

describe.concurrent('an Instance', () => {
  const idleOf = (values, afterSeconds = 2) =>
    JSON.stringify({ afterSeconds, suspend: { spec: { values } } });
  const setIdle = (name, text) =>
    patch(template(name), { metadata: { annotations: { 'sluice.dev/idle': text } } });
  async function add(name, afterSeconds) {
    await create(template(name));
    await setIdle(name, idleOf({ replicas: 0 }, afterSeconds));
    const spec = { template: name, values: { replicas: 3 } };
    return create({ apiVersion: `${GROUP}/v1alpha1`, kind: 'Instance', metadata: { name }, spec });
  }

  test.for([
    ['loses idle', 'no-idle', (name) => setIdle(name, null)],
    ['suspends another field', 'other-field', (name) => setIdle(name, idleOf({ off: true }, 3600))],
    ['suspends to another value', 'other-value', (name) => setIdle(name, idleOf({ replicas: 1 }, 3600))],
    ['is deleted', 'deleted', (name) => cluster.remove(template(name))],
  ])('is given back when its Template %s', async ([_title, name, change], { expect }) => {
    const object = await suspension(await add(name));
    await change(name);
    await wake(object);
    expect((await specOf(object)).values).toEqual({ replicas: 3 });
  });

  test('is suspended while another Template is edited again and again', async ({ expect }) => {
    await add('edited', 3600);
    const object = await add('bystander', 4);
    let afterSeconds = 3600;
    const editAndLook = () =>
      setIdle('edited', idleOf({ replicas: 0 }, ++afterSeconds)).then(() => isSuspended(object));
    await expect.poll(editAndLook, { interval: 500, timeout: 40_000 }).toBe(true);
  });
});

describe('sluice wake --all', () => {
  const wakeAll = (changes) =>
    runSluice([
      'wake',
      '--all',
      '--config',
      write(scratch(), 'gateway.json', { ...world.gateway.chart.settings, ...changes }),
    ]);
  let objects;
  let result;
  beforeAll(async () => {
    const annotations = { [SUSPENDED]: '{"replaced":{"spec":{"replicas":"many"}}}' };
    objects = {
      suspended: await suspension(await create(workload('asleep'))),
      stopped: await create(workload('stopped', { replicas: 0 })),
      forged: await create(workload('forged', { replicas: 0, annotations })),
    };
    await world.gateway.stop();
    objects.awake = await create(workload('awake'));
    result = await wakeAll();
  });

  test('restores a suspended workload, and names it', async ({ expect }) => {
    expect((await specOf(objects.suspended)).replicas).toBe(3);
    expect(result.stdout).toContain('woken: deployments/asleep in shop\n');
  });

  test('wakes Instances too', ({ expect }) => {
    expect(result.stdout).toContain('woken: instances/bystander\n');
  });

  test('leaves at zero what its owner has stopped', async ({ expect }) => {
    expect((await specOf(objects.stopped)).replicas).toBe(0);
  });

  test('marks what is awake, so that a gateway does not suspend it next', async ({ expect }) => {
    expect((await cluster.get(objects.awake)).metadata.annotations).toHaveProperty([
      'sluice.dev/last-activity',
    ]);
  });

  test('warns of an annotation that a tenant has spoilt, and still succeeds', ({ expect }) => {
    expect(result).toMatchObject({
      code: 0,
      stderr: expect.stringMatching(/^warning: deployments\/forged in shop: .*\n$/),
    });
  });

  test('fails where it may not look', async ({ expect }) => {
    const kubernetes = {
      kubeconfig: cluster.kubeconfig({ token: cluster.tokens.nobody }),
      namespaces: ['default'],
    };
    expect(await wakeAll({ kubernetes })).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/^error: deployments in default: .*403/),
    });
  });
});
