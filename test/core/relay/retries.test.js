import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeEach, describe, expect, test } from 'vitest';
import { expectRefusal } from '../../support/gateway/refusals.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { checksum } from '../../support/gateway/workload.js';
import { WEBSOCKET_HEADERS } from '../../support/net/frames.js';

const world = useFilesWorld();

test('an endpoint that is no address is passed over', async () => {
  const dead = await world.workload();
  await dead.stop();
  const app = await world.add({
    backends: [dead, { host: '127.0.0.1', port: 70_000 }, { host: '127.0.0.256', port: 1 }],
  });
  expectRefusal(await world.send(app.at('/api')), 502, 'relay', /no connection/);
});

describe('with two endpoints', () => {
  const body = randomBytes(100_000);
  let backends;
  let app;
  beforeEach(async () => {
    backends = [await world.workload({ name: 'a' }), await world.workload({ name: 'b' })];
    app = await world.add({ backends });
  });
  const post = async () => (await world.send(app.at('/api'), { method: 'POST', body })).json;

  test('they take turns', async () => {
    const names = [];
    for (let turn = 0; turn < 8; turn++) names.push((await post()).name);
    expect(new Set(names)).toEqual(new Set(['a', 'b']));
  });

  test('a failed connect moves on with its body whole', async () => {
    for (let turn = 0; turn < 2; turn++) await post();
    await backends[0].stop();
    await sleep(50);
    for (let turn = 0; turn < 4; turn++)
      expect(await post()).toMatchObject({ name: 'b', checksum: checksum(body) });
  });
});

test.each([
  ['GET', 200, 3],
  ['POST', 502, 2],
])('a %s on a reused connection that dies gives %i', async (method, status, arrivals) => {
  const app = await world.add();
  app.workload.handle = ({ socket }, response) => {
    if (socket.used) socket.destroy();
    else response.end();
    socket.used = true;
  };
  await world.send(app.at('/api'));
  expect((await world.send(app.at('/api'), { method })).status).toBe(status);
  expect(app.workload.requests).toHaveLength(arrivals);
});

test('a GET on a new connection that dies is not repeated', async () => {
  const app = await world.add();
  app.workload.handle = ({ socket }) => socket.destroy();
  expect((await world.send(app.at('/api'))).status).toBe(502);
  expect(app.workload.requests).toHaveLength(1);
});

test('an upgrade whose connection dies is not repeated, though a kept-alive one was at hand', async () => {
  const app = await world.add();
  let arrivals = 0;
  app.workload.handleUpgrade = (_request, socket) => {
    arrivals++;
    socket.destroy();
  };
  await world.send(app.at('/proxy'));
  const { status } = await world.send(app.at('/proxy'), { headers: WEBSOCKET_HEADERS });
  expect([status, arrivals]).toEqual([502, 1]);
});
