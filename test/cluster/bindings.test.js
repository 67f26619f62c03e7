// A gateway that is bound in no namespace at first, and has no list of them.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { CHART_NAMESPACE, installChart } from '../support/cluster/chart.js';
import { startCluster } from '../support/cluster/cluster.js';
import { stopAll } from '../support/cluster/cluster-world.js';
import { grant } from '../support/cluster/rbac.js';
import { deployment, ENABLED, pathOf, rulesFor, sleeper } from '../support/cluster/workloads.js';
import { startGateway } from '../support/gateway/gateway.js';
import { send } from '../support/net/http.js';
import { runSluice, scratch, until, write } from '../support/processes.js';

const OPTED_IN = { 'sluice.dev/suspend': 'true' };
const KIND = {
  ...{
    group: 'apps',
    version: 'v1',
    resource: 'deployments',
    namespaced: true,
    runtimeNamespace: '{namespace}',
  },
  selector: ENABLED,
  pods: { verbs: ['log'] },
  idle: { selector: OPTED_IN, afterSeconds: 2, suspend: { spec: { replicas: 0 } } },
};
const SOON = { timeout: 15_000 };
let cluster;
let gateway;
let config;

async function addTenant(name, labels) {
  const shop = deployment('shop', [sleeper('app')], { namespace: name, labels });
  const metadata = { name: 'shop', namespace: name, labels: { app: 'shop' } };
  await cluster.apply([
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name } },
    shop,
    { apiVersion: 'v1', kind: 'Pod', metadata, spec: shop.spec.template.spec },
  ]);
  return shop;
}

const bind = (name) =>
  cluster.kubectl(
    `create rolebinding gateway -n ${name} --clusterrole sluice-runtime --serviceaccount ${CHART_NAMESPACE}:sluice`.split(
      ' ',
    ),
  );
const call = (user, name, object = 'shop') =>
  send(gateway.url, pathOf(`deployments/${object}/log`, name), { token: cluster.tokens[user] });
const followedIn = (name, ...verbs) => {
  const calls = cluster
    .gatewayCalls()
    .filter((it) => it.objectRef?.namespace === name && verbs.includes(it.verb));
  return [...new Set(calls.map(({ objectRef }) => objectRef.resource))].sort();
};

beforeAll(async () => {
  cluster = await startCluster(['tenant', 'stranger']);
  await cluster.apply(grant('tenant', rulesFor(['log'])));
  const { settings } = await installChart(cluster, 'sluice', {
    config: { aggregation: false, kinds: [KIND], decisionSeconds: 60 },
    tls: { enabled: false },
    rbac: { allNamespaces: false },
  });
  config = write(scratch(), 'gateway.yaml', settings);
  gateway = await startGateway(settings);
  await until(async () => (await send(gateway.adminUrl, '/readyz')).status === 200);
});
afterAll(() => stopAll(gateway, cluster));

test('at its start, it warns of nothing and shows only watches that are live', async () => {
  const { text } = await send(gateway.adminUrl, '/metrics');
  expect([gateway.logs().filter(({ error }) => error), text.match(/(?<=^sluice_watch_live).*/gm)]).toEqual([
    [],
    ['clusterroles', 'clusterrolebindings'].map((name) => `{resource="${name}"} 1`),
  ]);
});

test.each([
  ['has no right', 'stranger', 'shop'],
  ['has every right, and names no object', 'admin', 'absent'],
])('a caller who %s starts no watch', async (_name, user, object) => {
  await addTenant(user);
  await bind(user);
  await call(user, user, object);
  await call(user, user, 'other');
  expect(followedIn(user, 'list', 'watch')).toEqual([]);
});

test('a namespace that was refused is watched within seconds of its binding, and so is its RBAC', async () => {
  await addTenant('late');
  expect((await call('tenant', 'late')).json.message).toMatch(/the gateway itself lacks a right on pods/);
  await bind('late');
  const liveWatches = async () => {
    await call('tenant', 'late');
    return (await send(gateway.adminUrl, '/metrics')).text.match(
      /(?<=^sluice_watch_live\{resource=")\w+(?="\} 1)/gm,
    );
  };
  await expect.poll(liveWatches, SOON).toEqual(expect.arrayContaining(['pods', 'roles', 'rolebindings']));
});

describe('an idle object where the gateway is not bound', () => {
  let shop;
  beforeAll(async () => {
    shop = await addTenant('idle', OPTED_IN);
    await until(() =>
      gateway.logs().some(({ namespace, msg }) => namespace === 'idle' && /may not patch/.test(msg)),
    );
  });

  test('sets off no alert', async () => {
    expect(await gateway.metric('sluice_suspension_failures_total')).toBe(0);
  });

  test('is a warning of sluice check, which finds the bound namespaces by itself', async () => {
    const { code, stdout } = await runSluice(['check', '--config', config]);
    expect([code, stdout]).toEqual([
      0,
      expect.stringMatching(
        /^warn .* in idle, where the gateway is not bound.*pods\/log in admin, late, stranger,/ms,
      ),
    ]);
  });

  test('is suspended within seconds of the binding, with no call', async () => {
    await bind('idle');
    await expect.poll(async () => (await cluster.get(shop)).spec.replicas, SOON).toBe(0);
  });

  test('does not fail wake --all once the binding is gone', async () => {
    await cluster.kubectl(['delete', 'rolebinding', 'gateway', '-n', 'idle']);
    expect(await runSluice(['wake', '--all', '--config', config])).toMatchObject({
      code: 0,
      stderr: expect.stringMatching(/^warning: deployments\/shop in idle: the gateway may not patch/),
    });
  });
});
