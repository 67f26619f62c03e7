import { afterAll, beforeAll, expect, test } from 'vitest';
import { CHART, renderChart } from '../support/chart.js';
import { startCluster } from '../support/cluster.js';
import { startClusterWorld, startSluiceCluster, stopAll } from '../support/cluster-world.js';
import { send } from '../support/http.js';
import { findProgram, run, scratch } from '../support/processes.js';

let cluster;
beforeAll(async () => {
  cluster = await startCluster();
});
afterAll(() => stopAll(cluster));

test('one command installs it, under the restricted Pod Security Standard, and an upgrade keeps the certificate', async () => {
  const labels = { 'pod-security.kubernetes.io/warn': 'restricted' };
  await cluster.apply([{ apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'system', labels } }]);
  const env = { HOME: scratch(), KUBECONFIG: cluster.kubeconfig({ token: cluster.tokens.admin }) };
  const helm = (...args) =>
    run(findProgram('helm'), ['upgrade', '--install', 'sluice', CHART, '-n', 'system', ...args], { env });
  const get = (apiVersion, kind, name, namespace) =>
    cluster.get({ apiVersion, kind, metadata: { name, namespace } });
  const caBundle = async () =>
    (await get('apiregistration.k8s.io/v1', 'APIService', 'v1alpha1.subresources.sluice.dev')).spec.caBundle;

  expect(await helm()).toMatchObject({ code: 0, stderr: expect.not.stringContaining('PodSecurity') });
  const { spec } = await get('apps/v1', 'Deployment', 'sluice', 'system');
  expect(spec).toMatchObject({ replicas: 2, template: { spec: { terminationGracePeriodSeconds: 35 } } });
  expect(spec.template.spec.containers[0].securityContext.readOnlyRootFilesystem).toBe(true);
  await get('apiextensions.k8s.io/v1', 'CustomResourceDefinition', 'instances.infrastructure.faros.sh');
  const first = await caBundle();
  expect((await get('v1', 'Secret', 'sluice-tls', 'system')).data['ca.crt']).toBe(first);

  expect(await helm('--set', 'autoscaling.enabled=true,config.drainSeconds=60')).toMatchObject({ code: 0 });
  expect(await caBundle()).toBe(first);
  expect(
    (await get('apps/v1', 'Deployment', 'sluice', 'system')).spec.template.spec.terminationGracePeriodSeconds,
  ).toBe(70);
  await get('autoscaling/v2', 'HorizontalPodAutoscaler', 'sluice', 'system');
});

test('the gateway can list no Secret, and write nothing but activity', async () => {
  const roles = (await renderChart('sluice')).filter(
    ({ kind, metadata }) => /Role$/.test(kind) && /^sluice(-runtime)?$/.test(metadata.name),
  );
  const beyondGet = roles.flatMap(({ rules }) => rules).filter(({ verbs }) => verbs.join() !== 'get');
  expect(beyondGet.map(({ verbs, resources }) => `${verbs} ${resources}`).sort()).toEqual([
    'create subjectaccessreviews',
    'list endpointslices',
    'patch applications,browsers,codingsandboxes,searxngs,simplewebapps,workers',
  ]);
});

test('with listed namespaces, it reaches those and no other', async ({ onTestFinished }) => {
  const own = await startSluiceCluster();
  const world = await startClusterWorld(own);
  onTestFinished(() => stopAll(world, own));
  const [listed, unlisted] = [await world.add(), await world.add()];
  const { url } = await world.addGateway({}, { rbac: { namespaces: [listed.namespace] } });
  const status = async (app) => (await send(url, app.at('/api'), { token: own.tokens.owner })).status;
  expect([await status(listed), await status(unlisted)]).toEqual([200, 503]);
});
