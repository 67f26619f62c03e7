import { once } from 'node:events';
import { beforeAll, expect, test } from 'vitest';
import { useClockedWorld } from '../../support/gateway/use-world.js';
import { openRaw } from '../../support/net/http.js';
import { until } from '../../support/processes.js';

const world = useClockedWorld({ limits: { headSeconds: 10, idleSeconds: 20, minBodyBytesPerSecond: 100 } });
/** The server looks at its connections once a second. */
const SWEEP_MS = 1000;
let app;
beforeAll(async () => {
  app = await world.add();
});

const closings = (limit) => world.gateway.metric('sluice_connection_limits_total', `"${limit}"`);
const statusOn = ({ received }) => received.slice(9, 12);

/** Sends `text` at the end of each of so many seconds. */
async function drip(socket, text, seconds) {
  for (let second = 0; second < seconds; second++) {
    await world.pass(1000);
    socket.write(text);
  }
}

async function post(verb, length, body) {
  const before = app.workload.requests.length;
  const socket = await world.raw(
    'POST',
    app.at(verb),
    { 'Content-Length': length, Connection: 'close' },
    body,
  );
  await until(() => app.workload.requests.length > before);
  return socket;
}

test('a head that drips is a 408 within a second after headSeconds', async () => {
  const socket = await openRaw(world.gateway.port);
  socket.write('GET / HTTP/1.1\r\nX-Slow: ');
  await drip(socket, 'x', 9);
  await world.after(1000, socket.ended, SWEEP_MS);
  expect([statusOn(socket), await closings('head')]).toEqual(['408', 1]);
});

test('an idle connection is closed within a second after idleSeconds', async () => {
  const socket = await world.raw('GET', app.at('/api'));
  await once(socket, 'data');
  await world.after(20_000, socket.ended, SWEEP_MS);
  expect(await closings('idle')).toBe(1);
});

test('a body under the minimum rate is a 408 within a second after the time that it has earned', async () => {
  const socket = await post('/api', 1000);
  // Each earns half a second.
  await drip(socket, 'x'.repeat(50), 8);
  await world.after(10_000 + 4000 - 8000, socket.ended, SWEEP_MS);
  expect([statusOn(socket), await closings('body')]).toEqual(['408', 1]);
});

test('a body at that rate may take longer than headSeconds', async () => {
  const socket = await post('/api', 2500);
  await drip(socket, 'x'.repeat(100), 25);
  await socket.ended;
  expect(statusOn(socket)).toBe('200');
});

test('a body that stalls is a 408 within a second after headSeconds, on a verb with upgrade', async () => {
  const socket = await post('/proxy', 10, 'half');
  await world.after(10_000, socket.ended, SWEEP_MS);
  expect(statusOn(socket)).toBe('408');
});
