import { setTimeout as sleep } from 'node:timers/promises';
import { beforeEach, expect, test } from 'vitest';
import { execIn, POLL } from '../../support/agent/exec.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { follow } from '../../support/net/http.js';

const world = useFilesWorld();
let app;
beforeEach(async () => {
  app = await world.add();
});
const last = async () => (await world.send(app.at())).json.activity.lastActivity;

test.each([
  ['the index', '', {}],
  ['a refusal', '/api', { method: 'PUT' }],
  ['a passive request', '/api', { headers: { 'Sluice-Passive': 'true' } }],
])('%s is no activity', async (_name, rest, options) => {
  await world.send(app.at(rest), options);
  expect(await last()).toBeUndefined();
});

test.each([
  ['a request', async () => world.send(app.at('/api'))],
  ['a read of the status', async () => world.send(app.at('/status'))],
  ['opening a stream', async () => (await world.open(app.at('/log'))).destroy()],
  ['opening a WebSocket', async () => (await world.openWebSocket(app.at('/proxy'))).terminate()],
  ['an exec call', async () => execIn(world).exec(app, POLL)],
])('%s is activity', async (_name, act) => {
  await act();
  expect(Date.parse(await last())).toBeLessThanOrEqual(Date.now());
});

test('bytes from the workload are no activity', async () => {
  const log = follow(await world.open(app.at('/log')));
  const opened = await last();
  await sleep(20);
  app.workload.log.write('a forgotten tab reads this\n');
  await expect.poll(() => log.text).toContain('forgotten');
  expect(await last()).toBe(opened);
  log.stop();
});

test('bytes from the caller are activity', async () => {
  const socket = await world.openWebSocket(app.at('/proxy'));
  const opened = await last();
  await sleep(20);
  socket.send('typing');
  await expect.poll(last).not.toBe(opened);
  socket.terminate();
});
