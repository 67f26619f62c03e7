import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { expectRefusal } from '../support/gateway/refusals.js';
import { useFilesWorld } from '../support/gateway/use-world.js';
import { follow } from '../support/net/http.js';

const TIMEOUT_MS = 2000;
const world = useFilesWorld({ timeoutSeconds: TIMEOUT_MS / 1000 });

test.concurrent.each([
  ['a GET', {}],
  ['an upgrade', { Connection: 'Upgrade', Upgrade: 'websocket' }],
])('%s that is never answered is a 504, on a verb with upgrade', async (_name, headers) => {
  const app = await world.add();
  Object.assign(app.workload, { handle() {}, handleUpgrade() {} });
  expectRefusal(await world.send(app.at('/proxy'), { headers }), 504, 'relay', /timeoutSeconds/);
});

test.concurrent('an answer that has begun outlasts timeoutSeconds', async () => {
  const app = await world.add();
  const log = follow(await world.open(app.at('/proxy/logs')));
  await sleep(TIMEOUT_MS * 1.25);
  app.workload.log.end();
  expect(await log.ending).toBe('complete');
});

test.concurrent('a WebSocket outlasts timeoutSeconds', async () => {
  const socket = await world.openWebSocket((await world.add()).at('/proxy'));
  await sleep(TIMEOUT_MS * 1.25);
  socket.send('still here');
  expect(`${await Promise.race([once(socket, 'message'), socket.closed])}`).toContain('still here');
  socket.close();
});

test.concurrent('an upload that goes on outlasts timeoutSeconds', async () => {
  const socket = await world.raw('POST', (await world.add()).at('/proxy'), { 'Content-Length': 25 });
  const answered = once(socket, 'data');
  for (let sent = 0; sent < 25; sent++) {
    await sleep(TIMEOUT_MS / 20);
    socket.write('x');
  }
  expect(`${await answered}`).toMatch(/^HTTP\/1.1 200/);
  socket.destroy();
});
