import { once } from 'node:events';
import { connect } from 'node:net';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { pino } from 'pino';
import { beforeEach, expect, onTestFinished, test } from 'vitest';
import { CallScheduler } from '../../../dist/core/limits/call-scheduler.js';
import { startGateway } from '../../../dist/index.js';
import { clockForTest } from '../../support/clock.js';
import { head, send } from '../../support/net/http.js';
import { scratch, write } from '../../support/processes.js';

let clock;
// With the clock stopped and both ends on this event loop, waiting is counted in requests and not in time.
beforeEach(() => {
  clock = clockForTest();
});

/** A gateway that a hundred callers keep busy, and a way to call it on a hundred new connections. */
async function startBusyGateway() {
  const users = [{ name: 'user', tokenFile: write(scratch(), 'token', 'a-token-of-some-length'), rules: [] }];
  const gateway = await startGateway(
    { listen: { port: 0 }, admin: { port: 0 }, files: { directory: scratch(), users } },
    { log: pino({ enabled: false }) },
  );
  onTestFinished(() => {
    return clock.runUntil(gateway.close());
  });
  const burst = (act) =>
    Promise.all(
      Array.from({ length: 100 }, () =>
        act(connect(new URL(gateway.url).port, '127.0.0.1').on('error', () => {})),
      ),
    );
  const busy = { served: 0, burst, adminUrl: gateway.adminUrl };
  await burst((socket) => {
    const ask = () => socket.write(head('GET', '/'));
    socket.on('data', () => ++busy.served && ask());
    ask();
    return once(socket, 'data');
  });
  busy.served = 0;
  return busy;
}

test('new connections are let in while others keep the gateway busy, and those are still served', async () => {
  const busy = await startBusyGateway();
  await busy.burst((socket) => socket.write(head('GET', '/')) && once(socket, 'data'));
  expect(busy.served).toBeGreaterThan(100);
  expect(busy.served).toBeLessThan(1000);
});

test('a caller who leaves before its request starts is still counted, once', async () => {
  const busy = await startBusyGateway();
  const path = '/dataplane/clusters/default/instances/app/api';
  await busy.burst((socket) => once(socket.end(head('GET', path)).resume(), 'close'));
  const counted = async () => {
    const { text } = await send(busy.adminUrl, '/metrics');
    const counts = [...text.matchAll(/^sluice_requests_total\{.*code="(?:0|401)".*\} (\d+)$/gm)];
    return counts.reduce((sum, [, count]) => sum + Number(count), 0);
  };
  await expect.poll(counted).toBe(100);
});

test('a turn that other work has made long starts more calls, in order', async () => {
  const started = [];
  const scheduler = new CallScheduler(({ id }) => started.push(id));
  for (let id = 0; id < 1000; id++) scheduler.add({ id, exchange: { isWritable: true } });
  scheduler.noteConnection();
  clock.skip(50);
  await nextTurn();
  expect(started).toHaveLength(104);
  await nextTurn();
  expect(started).toEqual([...Array(1000).keys()]);
});
