import { once } from 'node:events';
import { expect, test } from 'vitest';
import { expectRefusal } from '../../support/gateway/refusals.js';
import { useClockedWorld } from '../../support/gateway/use-world.js';
import { follow } from '../../support/net/http.js';
import { until } from '../../support/processes.js';

const TIMEOUT_MS = 20_000;
const world = useClockedWorld({ timeoutSeconds: TIMEOUT_MS / 1000, limits: { headSeconds: 100 } });

test.each([
  ['a GET', {}],
  ['an upgrade', { Connection: 'Upgrade', Upgrade: 'websocket' }],
])('%s that is never answered is a 504 at timeoutSeconds, on a verb with upgrade', async (_name, headers) => {
  const app = await world.add();
  Object.assign(app.workload, { handle() {}, handleUpgrade() {} });
  const answer = world.send(app.at('/proxy'), { headers });
  await until(() => app.workload.requests.length);
  expectRefusal(await world.after(TIMEOUT_MS, answer), 504, 'relay', /timeoutSeconds/);
});

test('an answer that has begun outlasts timeoutSeconds', async () => {
  const app = await world.add();
  const log = follow(await world.open(app.at('/proxy/logs')));
  await world.pass(TIMEOUT_MS * 2);
  app.workload.log.end();
  expect(await log.ending).toBe('complete');
});

test('a WebSocket outlasts timeoutSeconds', async () => {
  const socket = await world.openWebSocket((await world.add()).at('/proxy'));
  await world.pass(TIMEOUT_MS * 2);
  socket.send('still here');
  expect(`${await Promise.race([once(socket, 'message'), socket.closed])}`).toContain('still here');
  socket.close();
});

test('an upload that goes on outlasts timeoutSeconds', async () => {
  const app = await world.add();
  const socket = await world.raw('POST', app.at('/proxy'), { 'Content-Length': 3 });
  const answered = once(socket, 'data');
  await until(() => app.workload.requests.length);
  for (let sent = 0; sent < 3; sent++) {
    await world.pass(TIMEOUT_MS - 1);
    socket.write('x');
  }
  expect(`${await answered}`).toMatch(/^HTTP\/1.1 200/);
  socket.destroy();
});
