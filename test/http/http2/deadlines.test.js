import { once } from 'node:events';
import { beforeEach, describe, expect, test } from 'vitest';
import { useClockedWorld } from '../../support/gateway/use-world.js';
import { follow, open } from '../../support/net/http.js';
import { connectHttp2, FRAME, frame, openRawHttp2, requestFrame } from '../../support/net/http2.js';
import { until } from '../../support/processes.js';

const world = useClockedWorld({ drainSeconds: 10, limits: { headSeconds: 10, idleSeconds: 20 } });
/** The server looks once a second for what it waits for, and once more whether that is late. */
const SWEEPS_MS = 2000;
let app;
let gateway;
let socket;
beforeEach(async () => {
  [app, gateway] = [await world.add(), await world.addGateway()];
  socket = await openRawHttp2(gateway.port);
  return () => gateway.stop();
});

const ask = (id, method, verb, flags) =>
  socket.write(requestFrame(id, method, app.at(verb), world.tokens.owner, [], flags));
const closings = (limit) => gateway.metric('sluice_connection_limits_total', `"${limit}"`);
const lastStreamIds = () => socket.framesOf('GOAWAY').map(({ payload }) => payload.readUInt32BE());
async function answered(id, method, verb, flags) {
  ask(id, method, verb, flags);
  await until(() => socket.frames.some((each) => each.id === id));
}

test('a connection with no request is closed after headSeconds', async () => {
  await gateway.after(10_000, socket.ended, SWEEPS_MS);
  expect(await closings('head')).toBe(1);
});

test('so is one whose head stops half way, though it has a call', async () => {
  await answered(1, 'GET', '/log');
  socket.write(frame(FRAME.HEADERS, 0, 3, [0x82]));
  await gateway.after(10_000, socket.ended, SWEEPS_MS);
  expect(await closings('head')).toBe(1);
});

test('an idle connection is closed after idleSeconds, with a GOAWAY', async () => {
  await answered(1, 'GET', '/status');
  await gateway.after(20_000, socket.ended, SWEEPS_MS);
  expect([lastStreamIds(), await closings('idle')]).toEqual([[1], 1]);
});

test('a quiet stream keeps its connection', async () => {
  await answered(1, 'GET', '/log');
  await gateway.pass(25_000);
  app.workload.log.write('more');
  await expect.poll(() => socket.bodyOf(1)).toContain('more');
});

test('a refusal that is not read is reset after headSeconds', async () => {
  socket.write(frame(FRAME.SETTINGS, 0, 0, [0, 4, 0, 0, 0, 0]));
  await answered(1, 'DELETE', '/log');
  await gateway.after(
    10_000,
    until(() => socket.framesOf('RST_STREAM')[0]),
    SWEEPS_MS,
  );
  expect(await closings('reader')).toBe(1);
});

test('a body that goes on after its answer is stopped, with no error, after 5 s', async () => {
  await answered(1, 'POST', '/log', 0);
  const { payload } = await gateway.after(
    5000,
    until(() => socket.framesOf('RST_STREAM')[0]),
    SWEEPS_MS,
  );
  expect(payload.readUInt32BE()).toBe(0);
});

describe('in a drain', () => {
  test('a request that crosses the first GOAWAY is served, and the second names it', async () => {
    void gateway.drain();
    await answered(1, 'GET', '/log');
    await answered(3, 'GET', '/log');
    await gateway.pass(1999);
    await expect.poll(lastStreamIds).toEqual([2 ** 31 - 1, 3]);
  });

  test('a connection that sends nothing more gets a GOAWAY too, and its call finishes', async () => {
    const session = connectHttp2(gateway.url);
    app.workload.handle = (_request, response) => {
      app.workload.page = response;
      response.write('begun ');
    };
    const page = follow(
      await open(gateway.url, app.at('/api'), { token: world.tokens.owner, version: '2', session }),
    );
    const drained = gateway.drain();
    await gateway.within(2000, once(session, 'goaway'));
    app.workload.page.end('ended');
    expect([await page.ending, page.text]).toEqual(['complete', 'begun ended']);
    await world.clock.runUntil(drained);
  });
});
