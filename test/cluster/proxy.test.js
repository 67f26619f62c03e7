// `sluice proxy` for a user with only a client certificate. The API server leads to one replica, and `publicUrl` to another.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import {
  aggregate,
  startClusterWorld,
  startSluiceCluster,
  stopAll,
} from '../support/cluster/cluster-world.js';
import { binding } from '../support/cluster/rbac.js';
import { startGateway } from '../support/gateway/gateway.js';
import { startLocalProxy } from '../support/local-proxy.js';
import { freePort, scratch, until, write } from '../support/processes.js';

let cluster;
let world;
let direct;
let app;

beforeAll(async () => {
  cluster = await startSluiceCluster();
  world = await startClusterWorld(cluster, { aggregation: true });
  const { chart } = world.gateway;
  const port = await freePort();
  const settings = {
    ...chart.settings,
    publicUrl: `https://127.0.0.1:${port}`,
    publicCaFile: write(scratch(), 'ca.crt', atob(chart.find('Secret').data['ca.crt'])),
  };
  await world.gateway.stop();
  world.gateway = Object.assign(await startGateway(settings), { chart });
  direct = await startGateway({ ...settings, listen: { ...settings.listen, port } });
  world.gateways.push(world.gateway, direct);
  await cluster.apply([binding('dev', `${await aggregate(world)}-user`)]);
  app = await world.add();
});
afterAll(() => stopAll(world, cluster));

function start(...flags) {
  const env = {
    HOME: scratch(),
    KUBECONFIG: cluster.kubeconfig(cluster.certificateUser('dev', 'developers')),
  };
  return startLocalProxy(world, [app.name, ...flags], { env });
}

describe.each(['direct', 'apiserver'])('on the %s route', (route) => {
  let proxy;
  beforeAll(async () => {
    proxy = await start('--route', route);
  });

  test('a request reaches the app', async () => {
    const { json } = await proxy.send('/cart?a=1', { method: 'POST', body: 'abc' });
    expect(json).toMatchObject({ url: '/cart?a=1', length: 3 });
  });

  test('a WebSocket reaches the app', async () => {
    const socket = await proxy.openWebSocket('/live');
    socket.send('hello');
    await expect.poll(() => socket.messages).toEqual(['hello']);
    socket.close();
  });

  test('a request that asks to impersonate is made as the user', async () => {
    expect((await proxy.send('/', { headers: { 'Impersonate-User': 'nobody' } })).status).toBe(200);
  });

  test("a component's verb is reached", async () => {
    const component = await start('--route', route, '--verb', 'sync');
    expect((await component.send('/a?b=1', { method: 'POST' })).json.url).toBe('/sync/a?b=1');
  });
});

test('the direct route has a token that was made for that one object', async () => {
  await (await start()).send('/', { method: 'PATCH' });
  const { tokenId } = await until(() => direct.records().find(({ status }) => status === 405));
  const making = () => world.gateway.records().find(({ madeTokenId }) => madeTokenId === tokenId);
  await expect.poll(making).toMatchObject({ instance: app.name });
});

test('the origin is the same on both routes', async () => {
  const [one, other] = await Promise.all([start(), start('--route', 'apiserver')]);
  expect(new URL(one.origin).hostname).toBe(new URL(other.origin).hostname);
});

test('when the direct route closes, a GET goes through the API server', async () => {
  const proxy = await start();
  await proxy.send('/');
  await direct.stop();
  expect((await proxy.send('/')).status).toBe(200);
  await proxy.waitFor(/^warning: the direct route cannot be used/);
});
