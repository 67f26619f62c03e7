import { afterEach, beforeAll, expect, test } from 'vitest';
import { useFilesWorld } from '../support/gateway/use-world.js';
import { head, openRaw } from '../support/net/http.js';

const world = useFilesWorld();
let app;
beforeAll(async () => {
  app = await world.add();
});
afterEach(() => expect.poll(() => world.gateway.metric('sluice_open_requests')).toBe(0));

async function sendAtOnce(rests) {
  const socket = await openRaw(world.gateway.port);
  socket.write(rests.map((rest) => head('GET', app.at(rest), world.tokens.owner)).join(''));
  return socket;
}

test('pipelined requests are answered in order', async () => {
  const socket = await sendAtOnce(['/api/1', '/nope', '/api/3', '/api/4', '/log']);
  await expect.poll(() => socket.received).toMatch(/v1\/1.*NotFound.*v1\/3.*v1\/4.*first line/s);
  socket.destroy();
});

test('a caller who leaves with requests still waiting leaks nothing', async () => {
  const socket = await sendAtOnce(['/log', '/log', '/log']);
  await expect.poll(() => socket.received).toContain('first line');
  socket.destroy();
  await expect.poll(() => world.gateway.metric('sluice_open_requests')).toBe(0);
});

test('a caller who pipelines too many is disconnected', async () => {
  const socket = await sendAtOnce(Array(100).fill('/log'));
  await expect.poll(() => socket.destroyed).toBe(true);
});

test('a caller who pipelines too many is counted', async () => {
  const count = () => world.gateway.metric('sluice_connection_limits_total', 'limit="pipelining"');
  const before = await count();
  await sendAtOnce(Array(100).fill('/log'));
  await expect.poll(count).toBe(before + 1);
});
