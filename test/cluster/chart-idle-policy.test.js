// What the API server lets the gateway's own account patch, under the chart's roles and admission policies.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import {
  disownPatch,
  markerPatch,
  releasePatch,
  suspendPatch,
  wakePatch,
} from '../../dist/features/idle/patches.js';
import { idlePolicyOf } from '../../dist/features/idle/policy.js';
import { installChart } from '../support/cluster/chart.js';
import { pathOf } from '../support/cluster/cluster.js';
import { looseCrd, startSluiceCluster } from '../support/cluster/cluster-world.js';
import { send } from '../support/net/http.js';
import { until } from '../support/processes.js';

const MERGE = 'application/merge-patch+json';
const selector = { 'sluice.dev/enabled': 'true' };
const optedIn = { 'sluice.dev/suspend': 'true' };
const metadata = {
  namespace: 'team',
  labels: { ...selector, ...optedIn, tier: 'web' },
  finalizers: ['example.com/keep'],
};
const containers = (image) => ({ template: { spec: { containers: [{ name: 'app', image }] } } });
const podSpec = {
  selector: { matchLabels: { app: 'a' } },
  template: { ...containers('shop').template, metadata: { labels: { app: 'a' } } },
};

const CASES = {
  deployments: {
    object: { apiVersion: 'apps/v1', kind: 'Deployment', metadata, spec: { ...podSpec, replicas: 3 } },
    suspend: { spec: { replicas: 0 } },
  },
  widgets: {
    object: {
      apiVersion: 'example.com/v1',
      kind: 'Widget',
      metadata,
      spec: { ...podSpec, size: { cpu: 0.5, disk: 10 } },
    },
    // All but the first are absent from the object, and so are some of the maps above them.
    suspend: {
      spec: { size: { cpu: 0 }, power: { 'a.b/"c"': { off: true } } },
      metadata: { labels: { 'example.com/state': 'off' }, annotations: { 'example.com/why': 'idle' } },
    },
  },
  instances: {
    object: {
      apiVersion: 'infrastructure.faros.sh/v1alpha1',
      kind: 'Instance',
      metadata: {},
      spec: { template: 'web' },
    },
    suspend: {
      spec: { values: { replicas: 0, 'a.b': 'off' } },
      metadata: { labels: { 'example.com/state': 'off' } },
    },
  },
};

const kindOf = (resource) => {
  const [group, version] = CASES[resource].object.apiVersion.split('/');
  return {
    ...{ group, version, resource, selector, namespaced: true, runtimeNamespace: '{namespace}' },
    dataPlane: { endpoints: { status: { fromStatus: true } } },
    idle: { afterSeconds: 60, selector: optedIn, suspend: CASES[resource].suspend },
  };
};

let cluster;
let token;
let count = 0;

async function create(resource, changes) {
  const { object } = CASES[resource];
  const named = { ...object, metadata: { ...object.metadata, name: `app-${++count}`, ...changes } };
  await cluster.apply([named]);
  return cluster.get(named);
}

const patch = (object, body) =>
  send(cluster.url, `${pathOf(object)}?fieldManager=sluice`, {
    ...{ method: 'PATCH', body, token, ca: cluster.ca.cert },
    headers: { 'Content-Type': MERGE },
  });

async function mustPatch(object, body) {
  const { status, text, json } = await patch(object, body);
  expect(status, text).toBe(200);
  return json;
}

const denial = (message) => ({ status: 403, text: expect.stringContaining(message) });

beforeAll(async () => {
  cluster = await startSluiceCluster();
  await cluster.apply([
    looseCrd('example.com', 'v1', 'Widget', 'Namespaced'),
    ...['team', 'other'].map((name) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } })),
  ]);
  await cluster.kubectl(['wait', '--for=condition=Established', 'crd', '--all']);
  const fields = ['spec.values.replicas', ['spec', 'values', 'a.b'], 'metadata.labels.example.com/state'];
  ({ token } = await installChart(cluster, 'sluice', {
    config: { kinds: ['deployments', 'widgets'].map(kindOf) },
    idle: { instances: { enabled: true, fields } },
    rbac: { namespaces: ['team'], patchEverywhere: true },
  }));
  // The API server takes a moment to load a policy.
  for (const resource of Object.keys(CASES)) {
    const object = await create(resource);
    const change = () => patch(object, { metadata: { labels: { count: `${++count}` } } });
    await until(async () => (await change()).text.includes('ValidatingAdmissionPolicy'));
  }
});
afterAll(() => cluster?.stop());

describe.each(Object.keys(CASES))('on %s, the gateway', (resource) => {
  const policy = idlePolicyOf({ afterSeconds: 60, wakeSeconds: 60, suspend: CASES[resource].suspend });
  const suspend = (object) => mustPatch(object, suspendPatch(object, policy, new Date()));

  test('may write a marker', async () => {
    const object = await create(resource);
    const marked = await mustPatch(object, markerPatch(object.metadata.uid, new Date()));
    expect(Object.keys(marked.metadata.annotations)).toEqual(['sluice.dev/last-activity']);
  });

  test('may suspend', async () => {
    expect(await suspend(await create(resource))).toMatchObject(CASES[resource].suspend);
  });

  test('may wake', async () => {
    const object = await create(resource);
    const suspended = await suspend(object);
    const woken = await mustPatch(object, wakePatch(suspended, policy, new Date()));
    expect([woken.spec, woken.metadata.labels ?? {}]).toEqual([
      expect.objectContaining(object.spec),
      object.metadata.labels ?? {},
    ]);
  });

  test('may release', async () => {
    const suspended = await suspend(await create(resource));
    const released = await mustPatch(suspended, releasePatch(suspended, new Date()));
    expect(Object.keys(released.metadata.annotations)).not.toContain('sluice.dev/suspended');
  });

  const owner = { apiVersion: 'v1', kind: 'Node', name: 'node', uid: '1' };
  test.each([
    ['a label', { labels: { tier: 'db' } }],
    ['another annotation', { annotations: { note: 'a' } }],
    ['the annotation keep-awake', { annotations: { 'sluice.dev/keep-awake': 'true' } }],
    ['finalizers', { finalizers: ['example.com/other'] }],
    ['owners', { ownerReferences: [owner] }],
  ])('may not set %s', async (_title, metadata) => {
    expect(await patch(await create(resource), { metadata })).toMatchObject(denial('in metadata'));
  });
});

describe.each(['deployments', 'widgets'])('on %s, the gateway may not', (resource) => {
  test.each([
    ['change the image', { spec: containers('other') }, 'in spec,'],
    ['add a field to the spec', { spec: { paused: true } }, 'in spec,'],
    ['remove a label', { metadata: { labels: { tier: null } } }, 'in metadata'],
    ['remove the finalizers', { metadata: { finalizers: null } }, 'in metadata,'],
  ])('%s', async (_title, body, message) => {
    expect(await patch(await create(resource), body)).toMatchObject(denial(message));
  });

  test.each([
    ['with no labels', { labels: undefined }, 'only objects with the label'],
    [
      'whose label has another value',
      { labels: { 'sluice.dev/enabled': 'no' } },
      'only objects with the label',
    ],
    ['outside rbac.namespaces', { namespace: 'other' }, 'cannot patch resource'],
  ])('mark an object %s', async (_title, changes, message) => {
    const object = await create(resource, changes);
    expect(await patch(object, markerPatch(object.metadata.uid, new Date()))).toMatchObject(denial(message));
  });
});

describe.each([
  ['sluice.dev/enabled', 'may change only objects'],
  ['sluice.dev/suspend', 'may suspend only objects'],
])('on an object that has lost the label %s, the gateway', (label, message) => {
  const policy = idlePolicyOf({ afterSeconds: 60, wakeSeconds: 60, suspend: CASES.deployments.suspend });
  const unlabel = (object) =>
    cluster.mustCall('PATCH', pathOf(object), { metadata: { labels: { [label]: null } } }, MERGE);
  async function suspended() {
    const object = await create('deployments');
    return unlabel(await mustPatch(object, suspendPatch(object, policy, new Date())));
  }

  test('may wake', async () => {
    const object = await suspended();
    expect((await mustPatch(object, wakePatch(object, policy, new Date()))).spec.replicas).toBe(3);
  });

  test('may give up its fields', async () => {
    const object = await suspended();
    const { managedFields } = (await mustPatch(object, disownPatch(object, policy))).metadata;
    expect(managedFields.map(({ manager }) => manager)).not.toContain('sluice');
  });

  test('may not suspend', async () => {
    const object = await unlabel(await create('deployments'));
    expect(await patch(object, suspendPatch(object, policy, new Date()))).toMatchObject(denial(message));
  });

  test.each([
    ['scale it without waking it', { spec: { replicas: 9 } }],
    ['rewrite what a wake restores', { metadata: { annotations: { 'sluice.dev/suspended': '{}' } } }],
  ])('may not %s', async (_title, body) => {
    expect(await patch(await suspended(), body)).toMatchObject(denial(message));
  });
});

test.each([
  ['add a top-level field', { data: 1 }, 'in the object,'],
  ['remove the spec', { spec: null }, 'in spec,'],
  ['change the neighbour of a nested field', { spec: { size: { disk: 1 } } }, 'in spec.size,'],
  ['put a list in place of a map', { spec: { power: [] } }, 'in spec.power,'],
  ['put a map in place of a field', { spec: { size: { cpu: { a: 1 } } } }, 'no map or list'],
])('where a CRD takes any field, the gateway may not %s', async (_title, body, message) => {
  expect(await patch(await create('widgets'), body)).toMatchObject(denial(message));
});

test('the gateway may not give an Instance another Template', async () => {
  const answer = await patch(await create('instances'), { spec: { template: 'other' } });
  expect(answer).toMatchObject(denial('in spec,'));
});

test('the policy holds nobody else', async () => {
  const object = await create('deployments');
  const { status } = await cluster.call('PATCH', pathOf(object), { spec: containers('other') }, MERGE);
  expect(status).toBe(200);
});
