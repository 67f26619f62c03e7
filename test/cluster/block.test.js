import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { renderChart } from '../support/cluster/chart.js';
import {
  aggregate,
  startClusterWorld,
  startSluiceCluster,
  stopAll,
} from '../support/cluster/cluster-world.js';
import { addDeployment, idleSettings, MAY_PATCH, tenants } from '../support/cluster/idle-deployments.js';
import { grant } from '../support/cluster/rbac.js';
import { GROUP, RULES } from '../support/gateway/manifests.js';
import { BAD_TOKEN } from '../support/gateway/world.js';
import { follow, send } from '../support/net/http.js';
import { findProgram, run, scratch, until, write } from '../support/processes.js';

const API = '/apis/subresources.sluice.dev/v1alpha1';
const folder = scratch();
const TLS = { rejectUnauthorized: false };
let cluster;
let world;
let app;

beforeAll(async () => {
  cluster = await startSluiceCluster(['alice', 'bob']);
  const watcher = { apiGroups: [GROUP], resources: ['instances'], verbs: ['get', 'watch'] };
  await cluster.apply([...tenants(), ...grant('reader', [watcher]), ...grant('carol', RULES.owner)]);
  const block = { file: write(folder, 'block.yaml', '') };
  const settings = { ...idleSettings({ afterSeconds: 2 }), aggregation: true, frontDoor: true, block };
  world = await startClusterWorld(cluster, settings, MAY_PATCH);
  await aggregate(world);
  app = await world.add();
});
afterAll(() => stopAll(world, cluster));

test('a blocked object is not woken, even by a call that has yet to see the block', async () => {
  const deployment = await addDeployment(cluster, 'asleep');
  await deployment.suspended();
  const call = (headers) => deployment.call(world.gateway, { ...TLS, headers });
  await until(async () => (await call({ 'Sluice-Passive': 'true' })).headers['sluice-state'] === 'suspended');
  await deployment.patch({ metadata: { annotations: { 'sluice.dev/blocked': 'unpaid' } } });
  expect((await call()).json.message).toBe('this object is blocked: unpaid');
  expect((await deployment.read()).spec.replicas).toBe(0);
});

describe('a blocked group', () => {
  const MESSAGE = 'the group "tenants" is blocked';
  const asAdmin = () => ({ ...TLS, token: cluster.tokens.admin });
  const kubectlGet = (group, path) => {
    const env = { HOME: folder, KUBECONFIG: cluster.kubeconfig(cluster.certificateUser('carol', group)) };
    return run(findProgram('kubectl'), ['get', '--raw', path], { env });
  };
  let streams;
  let otherSocket;

  beforeAll(async () => {
    const watch = `/apis/${GROUP}/v1alpha1/instances?watch=true&resourceVersion=0`;
    const socket = await world.openWebSocket(app.at('/proxy'), TLS);
    const watcher = follow(await world.open(watch, { ...TLS, token: cluster.tokens.reader }));
    streams = [socket.closed, watcher.ending];
    otherSocket = await world.openWebSocket(app.at('/proxy'), asAdmin());
    write(folder, 'block.yaml', 'groups: [tenants]');
    await world.gateway.waitFor(/the block list was reloaded/);
  });

  test('loses its streams, those through the front door too', async () => {
    await Promise.all(streams);
    const cut = () => world.gateway.records().filter(({ outcome }) => outcome === 'cut');
    await expect.poll(cut).toMatchObject(Array(2).fill({ error: MESSAGE }));
  });

  test.each([
    ['the data plane', () => app.at('/api')],
    ['the front door', () => '/version'],
  ])('is refused at %s', async (_name, path) => {
    expect(await world.send(path(), TLS)).toMatchObject({ status: 403, json: { message: MESSAGE } });
  });

  test('is refused through the aggregated API, where other groups are served', async () => {
    const path = `${API}/instances/${app.name}/status`;
    await cluster.apply(
      grant('carol', [
        ...RULES.owner,
        { apiGroups: ['subresources.sluice.dev'], resources: ['*'], verbs: ['get'] },
      ]),
    );
    await expect.poll(() => kubectlGet('others', path)).toMatchObject({ code: 0 });
    expect((await kubectlGet('tenants', path)).stderr).toContain(MESSAGE);
  });

  test('still gets the discovery that an API server needs', async () => {
    expect(await kubectlGet('tenants', API)).toMatchObject({ code: 0 });
  });

  test('leaves others their calls and streams', async () => {
    expect((await world.send(app.at('/api'), asAdmin())).status).toBe(200);
    otherSocket.send('here');
    await expect.poll(() => otherSocket.messages.join()).toBe('here');
  });

  test('leaves a bad token its 401', async () => {
    const answer = await send(world.gateway.url, app.at('/api'), { ...TLS, token: `${BAD_TOKEN}1` });
    expect(answer.status).toBe(401);
  });
});

describe.concurrent('the chart', () => {
  async function render(values) {
    const objects = await renderChart('sluice', values);
    const ofKind = (wanted) => objects.filter(({ kind }) => kind === wanted);
    const { volumes, containers } = ofKind('Deployment')[0].spec.template.spec;
    return {
      configMaps: ofKind('ConfigMap').map(({ metadata }) => metadata.name),
      settings: parse(ofKind('ConfigMap')[0].data['gateway.yaml']),
      volume: volumes.find(({ name }) => name === 'block')?.configMap,
      mount: containers[0].volumeMounts.find(({ name }) => name === 'block'),
    };
  }

  test.each([
    ['by default', {}, 'sluice-block'],
    ['with an older release’s values', { block: null }, 'sluice-block'],
    ['by another name', { block: { configMap: 'mine' } }, 'mine'],
  ])('mounts a ConfigMap that Helm does not write, %s', async (_name, values, name) => {
    const { configMaps, settings, volume, mount } = await render(values);
    expect(configMaps).not.toContain(name);
    expect(volume).toEqual({ name, optional: true });
    expect(settings.block).toEqual({ file: `${mount.mountPath}/block.yaml`, optional: true });
  });

  test('mounts none without block.enabled', async () => {
    const { settings, volume } = await render({ block: { enabled: false } });
    expect([settings.block, volume]).toEqual([undefined, undefined]);
  });

  test('takes admin.calls, and nothing else of admin', async () => {
    const { settings } = await render({ config: { admin: { port: 1, calls: true } } });
    expect(settings.admin).toEqual({ host: '0.0.0.0', port: 9090, calls: true });
  });
});
