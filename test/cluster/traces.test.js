import { afterAll, beforeAll, expect, test } from 'vitest';
import { renderChart } from '../support/cluster/chart.js';
import { startCluster } from '../support/cluster/cluster.js';
import { startClusterWorld, stopAll } from '../support/cluster/cluster-world.js';
import {
  addDeployment,
  idleSettings,
  MAY_PATCH,
  NAMESPACE,
  startScaler,
  tenants,
} from '../support/cluster/idle-deployments.js';
import { startCollector } from '../support/gateway/collector.js';
import { findLeak } from '../support/gateway/world.js';

const DEPLOYMENT = `/apis/apps/v1/namespaces/${NAMESPACE}/deployments/web`;
let cluster;
let collector;
let scaler;
let world;
let spans;

// One call, which wakes a Deployment.
beforeAll(async () => {
  cluster = await startCluster(['alice', 'bob']);
  await cluster.apply(tenants());
  collector = await startCollector();
  scaler = await startScaler(cluster, { answerMs: 0 });
  world = await startClusterWorld(cluster, idleSettings({ afterSeconds: 2 }), {
    ...MAY_PATCH,
    ...collector.env(),
  });
  const app = await addDeployment(cluster, 'web');
  await app.suspended();
  spans = await collector.traceOf((await app.call(world.gateway)).headers['x-request-id']);
});
afterAll(() => stopAll(world, scaler, collector, cluster));

const childrenOf = (name) =>
  spans.filter(({ parentId }) => spans.find(({ id }) => id === parentId)?.name === name);
const apiCallsOf = (name) =>
  childrenOf(name)
    .filter((span) => span.name === 'api')
    .map(({ attributes }) => Object.values(attributes).join(' '));

test('a call’s span has the decision and the workload as children', () => {
  expect(childrenOf('call').map(({ name }) => name)).toEqual(['decide', 'workload']);
});

test('the decision has a span for each API call', () => {
  expect(apiCallsOf('decide')).toContain(`GET ${DEPLOYMENT} 200`);
});

test('the wake has a span, with its patch under it', () => {
  expect(childrenOf('decide').map(({ name }) => name)).toContain('wake');
  expect(apiCallsOf('wake')).toContain(`PATCH ${DEPLOYMENT} 200`);
});

test('no span has a token or the query of an API call', () => {
  expect(spans.filter(({ attributes }) => attributes['url.path']?.includes('?'))).toEqual([]);
  expect(findLeak([collector.text], Object.values(cluster.tokens))).toBeUndefined();
});

test('the chart gives extraEnv to the gateway', async () => {
  const extraEnv = [
    { name: 'OTEL_EXPORTER_OTLP_ENDPOINT', value: 'http://collector:4318' },
    { name: 'OTEL_EXPORTER_OTLP_HEADERS', valueFrom: { secretKeyRef: { name: 'otlp', key: 'headers' } } },
  ];
  const deployment = (await renderChart('sluice', { extraEnv })).find(({ kind }) => kind === 'Deployment');
  expect(deployment.spec.template.spec.containers[0].env).toEqual(extraEnv);
});
