import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { startTcp } from '../../support/net/tcp.js';
import { until } from '../../support/processes.js';

const world = useFilesWorld();

async function addTcp() {
  const backend = await startTcp(world, (socket) => socket.resume());
  const app = await world.add({ backends: [backend] });
  return { app, connection: () => until(() => [...backend.sockets][0]) };
}

/** The gateway finds the bytes and the reset waiting together, as it does when it is busy. */
async function writeThenReset(socket, text) {
  process.kill(world.gateway.child.pid, 'SIGSTOP');
  await new Promise((resolve) => socket.write(text, resolve));
  await sleep(50);
  await once(socket.resetAndDestroy(), 'close');
  process.kill(world.gateway.child.pid, 'SIGCONT');
}

test('a reset right behind data closes a tunnel with 1011', async () => {
  const { app, connection } = await addTcp();
  const tunnel = await world.openWebSocket(app.at('/portforward'));
  await writeThenReset(await connection(), 'half');
  await until(() => tunnel.messages.includes('eof') || tunnel.readyState === tunnel.CLOSED);
  expect(tunnel.messages).not.toContain('eof');
  expect((await tunnel.closed).code).toBe(1011);
});

test('it does so after the caller has half-closed too', async () => {
  const { app, connection } = await addTcp();
  const tunnel = await world.openWebSocket(app.at('/portforward'));
  const socket = await connection();
  tunnel.send('eof');
  await once(socket, 'end');
  await writeThenReset(socket, 'half');
  expect((await tunnel.closed).code).toBe(1011);
});

test('a reset right behind data cuts an answer that ends at close', async () => {
  const { app, connection } = await addTcp();
  const answer = world.send(app.at('/api')).then(
    ({ status }) => status,
    () => 'cut',
  );
  const socket = await connection();
  await until(() => socket.bytesRead > 0);
  await writeThenReset(socket, 'HTTP/1.1 200 OK\r\n\r\nhalf');
  expect(await answer).toBe('cut');
});
