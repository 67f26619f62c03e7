// What the chart renders for `pods`, and where it binds the gateway. These need helm, but no API server.
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { boundRights, renderChart } from '../support/cluster/chart.js';
import { examplePath } from '../support/cluster/examples.js';

const example = (name, file = 'values.yaml') =>
  parse(readFileSync(examplePath(name, file), 'utf8'), { merge: true });
const ALWAYS = ['get,list,watch pods', 'list events'];
const LOG = 'get pods/log';
const OWNERS = ['daemonsets', 'deployments', 'replicasets', 'statefulsets', 'cronjobs', 'jobs'];

function valuesFor(name, pods, { rbac, ...config } = {}) {
  const [group, resource] = name.split('/');
  const kind = { group, version: 'v1', resource, namespaced: true, runtimeNamespace: '{namespace}', pods };
  return { config: { aggregation: false, kinds: [kind], ...config }, rbac: { namespaces: ['a'], ...rbac } };
}

const whereBound = async (...args) =>
  (await boundRights(...args)).filter((right) => right.startsWith('a ')).map((right) => right.slice(2));

async function tenantRights(role, values) {
  const { rules } = (await renderChart('sluice', values)).find(({ metadata }) => metadata.name === role);
  const rights = rules.flatMap(({ verbs, resources }) => resources.map((each) => `${verbs} ${each}`));
  return rights.filter((right) => right.includes('/')).sort();
}

test.concurrent.each([
  ['apps/statefulsets', { verbs: ['log'] }, [LOG]],
  ['apps/deployments', { verbs: ['proxy'] }, ['list,watch replicasets']],
  ['batch/cronjobs', { verbs: ['exec'] }, ['list,watch jobs', 'get,create pods/exec']],
  ['batch/jobs', { verbs: ['portforward'] }, []],
  ['batch/jobs', { verbs: ['portforward', 'exec'] }, ['get,create pods/exec', 'get,create pods/portforward']],
  ['example.com/apps', { verbs: ['proxy'] }, OWNERS.map((owner) => `list,watch ${owner}`)],
  ['example.com/apps', { verbs: ['proxy'], labels: { app: '{name}' } }, []],
])('%s with %j get just the rights that they need', async (name, pods, more) => {
  expect(await whereBound(valuesFor(name, pods))).toEqual([...ALWAYS, ...more]);
});

test.concurrent('without watch, nothing in a runtime namespace may be watched', async () => {
  const values = valuesFor('apps/deployments', { verbs: ['proxy'] }, { kubernetes: { watch: false } });
  expect(await whereBound(values)).toEqual(['get,list pods', 'list events', 'list replicasets']);
});

test.concurrent('with pods alone, only the kind is read in the whole cluster', async () => {
  const rights = await boundRights({
    ...valuesFor('batch/jobs', { verbs: ['log'] }),
    tokens: { enabled: false },
  });
  expect(rights.filter((right) => right.startsWith('*'))).toEqual(['* get,list,watch jobs']);
});

test.concurrent('Instances are still served where the cluster has their API', async () => {
  const values = valuesFor('batch/jobs', { verbs: ['log'] });
  expect(await boundRights(values, '--api-versions', 'infrastructure.faros.sh/v1alpha1')).toEqual(
    expect.arrayContaining(['* get,list,watch instances', 'a get secrets']),
  );
});

test.concurrent.each([
  [undefined, []],
  [{ enabled: true, verbs: ['log'] }, [LOG]],
])('with pods.instances %j, Templates get %j', async (instances, expected) => {
  const rights = await whereBound({ rbac: { namespaces: ['a'] }, pods: { instances } });
  expect(rights.filter((right) => right.includes('pods/'))).toEqual(expected);
});

test.concurrent('with no word on where the gateway is bound, Helm names the choices', async () => {
  await expect(renderChart('sluice', '{}')).rejects.toThrow(/rbac.namespaces=.*rbac.allNamespaces=true/);
});

test.concurrent.each([
  [{ allNamespaces: true }, ['ClusterRoleBinding']],
  [{ allNamespaces: false }, []],
  [{ namespaces: ['a', 'b'] }, ['RoleBinding', 'RoleBinding']],
])('%j binds the runtime role with %j', async (rbac, kinds) => {
  const objects = await renderChart('sluice', { rbac });
  expect(objects.filter(({ roleRef }) => roleRef?.name === 'sluice-runtime').map(({ kind }) => kind)).toEqual(
    kinds,
  );
});

test.concurrent.each([
  ['sluice-viewer', undefined, ['get jobs/log', 'get jobs/proxy']],
  ['sluice-user', undefined, ['create jobs/exec', 'create jobs/proxy', 'get jobs/log', 'get jobs/proxy']],
  ['sluice-user', ['proxy'], ['create jobs/proxy', 'get jobs/log', 'get jobs/proxy']],
  ['sluice-user', [], ['get jobs/log', 'get jobs/proxy']],
])('%s with the writableVerbs %j has %j', async (role, writableVerbs, expected) => {
  const values = valuesFor('batch/jobs', { verbs: ['log', 'exec', 'proxy'] }, { rbac: { writableVerbs } });
  expect(await tenantRights(role, values)).toEqual(expected);
});

test.concurrent("sluice-user may write to a data plane's verbs that take writes", async () => {
  const rights = await tenantRights('sluice-user', {
    ...example('deployments'),
    rbac: { namespaces: ['a'] },
  });
  expect(rights.filter((right) => right.includes('deployments'))).toEqual([
    ...['env', 'exec', 'files', 'portforward', 'proxy', 'restart', 'sync'].map(
      (verb) => `create deployments/${verb}`,
    ),
    'get deployments/files',
  ]);
});

test.concurrent.each([
  ['sluice-viewer', undefined],
  ['sluice-user', ['proxy']],
])('%s with the writableVerbs %j has no right on files', async (role, writableVerbs) => {
  const rights = await tenantRights(role, {
    ...example('deployments'),
    rbac: { namespaces: ['a'], writableVerbs },
  });
  expect(rights.filter((right) => right.endsWith('/files'))).toEqual([]);
});

test.concurrent.each(['deployments', 'statefulsets'])(
  'the values for %s grant nothing of pods',
  async (name) => {
    const rights = await boundRights({ ...example(name), rbac: { namespaces: ['a'] } });
    expect(rights.filter((right) => right.includes('pods/'))).toEqual([]);
  },
);

test('with-agent.yaml is the values for workloads, with the data planes of the other two files', () => {
  const withAgent = ['deployments', 'statefulsets'].map((name) => example(name).config.kinds[0]);
  expect(example('workloads', 'with-agent.yaml').config.kinds).toEqual(
    example('workloads').config.kinds.map((kind, index) => ({ ...kind, ...withAgent[index] })),
  );
});
