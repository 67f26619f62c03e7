// What the chart renders for `idle`. These need helm, but no API server.
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { renderChart, boundRights as rights } from '../support/cluster/chart.js';

const RECORD = { afterSeconds: 60 };
const SUSPEND = { ...RECORD, suspend: { spec: { replicas: 0 } } };
const EVERYWHERE = { patchEverywhere: true };
/** It looks for idle objects in namespaces that it was never told of. */
const SEEKS = '* get,list,watch apps';

function valuesFor(changes, rbac, config) {
  const kind = {
    ...{ group: 'example.com', version: 'v1', resource: 'apps', runtimeNamespace: '{namespace}' },
    ...{ namespaced: true, idle: SUSPEND, dataPlane: { endpoints: { status: { fromStatus: true } } } },
    ...changes,
  };
  return { config: { aggregation: false, kinds: [kind], ...config }, rbac };
}

const policiesIn = (objects) => objects.filter(({ kind }) => /AdmissionPolicy/.test(kind));

test.concurrent.each([
  [
    'listed namespaces',
    valuesFor({}, { namespaces: ['a', 'b'] }),
    [
      SEEKS,
      'a get,list,watch,patch apps',
      'a create events',
      'b get,list,watch,patch apps',
      'b create events',
    ],
  ],
  [
    'kubernetes.namespaces',
    valuesFor({}, { namespaces: ['a'] }, { kubernetes: { namespaces: ['a'] } }),
    ['a get,list,watch,patch apps', 'a create events'],
  ],
  ['all namespaces', valuesFor({}, EVERYWHERE), ['* get,list,watch,patch apps', '* create events']],
  ['no suspend', valuesFor({ idle: RECORD }, { namespaces: ['a'] }), ['a get,patch apps', 'a create events']],
  [
    'a cluster-scoped kind',
    valuesFor({ namespaced: false, runtimeNamespace: 'app-{name}' }, EVERYWHERE),
    ['* get,list,watch,patch apps', 'default create events'],
  ],
  [
    'the transport apiserver',
    valuesFor({}, { namespaces: ['a'] }, { kubernetes: { transport: 'apiserver' } }),
    [SEEKS, 'a list endpointslices', 'a get,list,watch,patch apps', 'a create events'],
  ],
  [
    'Instances',
    { ...valuesFor({ idle: undefined }, EVERYWHERE), idle: { instances: { enabled: true } } },
    ['* get,list,watch,patch instances', '* list templates', 'default create events'],
  ],
])('with %s, idle adds only its own rights', async (_title, values, expected) => {
  const kinds = values.config.kinds.map(({ idle, ...kind }) => kind);
  // Tokens need some of the same.
  const tokens = { enabled: false };
  const before = await rights({ tokens, rbac: values.rbac, config: { ...values.config, kinds } });
  expect((await rights({ ...values, tokens })).filter((right) => !before.includes(right)).sort()).toEqual(
    expected.sort(),
  );
});

test.concurrent('without idle, patchEverywhere adds nothing', async () => {
  const [on, off] = [EVERYWHERE, {}].map((rbac) => rights(valuesFor({ idle: undefined }, rbac)));
  expect(await on).toEqual(await off);
});

test.concurrent('the gateway is told of no namespace', async () => {
  const objects = await renderChart('sluice', valuesFor({}, { namespaces: ['a', 'b'] }));
  const settings = parse(objects.find(({ kind }) => kind === 'ConfigMap').data['gateway.yaml']);
  expect(settings.kubernetes).toEqual({ transport: 'direct', watch: true });
});

test.concurrent.each([
  ['nowhere to patch', valuesFor({}), /rbac\.namespaces.*rbac\.patchEverywhere/],
  [
    'a cluster-scoped kind',
    valuesFor({ namespaced: false }, { namespaces: ['a'] }),
    /apps, which are cluster-scoped/,
  ],
  ['Instances', { idle: { instances: { enabled: true } } }, /instances.*rbac\.patchEverywhere/],
  ['"false" in quotes', valuesFor({}, { patchEverywhere: 'false' }), /patchEverywhere/],
  ['a field that suspend cannot set', { idle: { instances: { fields: ['metadata.finalizers'] } } }, /fields/],
])('it refuses %s', async (_title, values, message) => {
  await expect(renderChart('sluice', values)).rejects.toThrow(message);
});

test.concurrent('Kubernetes 1.29 is refused, since it lacks the policy', async () => {
  const rendered = renderChart('sluice', valuesFor({}, EVERYWHERE), '--kube-version', '1.29.0');
  await expect(rendered).rejects.toThrow('needs Kubernetes 1.30');
});

test.concurrent.each([
  ['is left out on request', { admissionPolicy: false }, 0],
  ['is there when stored values have no idle', null, 2],
])('the policy %s', async (_title, idle, count) => {
  expect(policiesIn(await renderChart('sluice', { ...valuesFor({}, EVERYWHERE), idle }))).toHaveLength(count);
});
