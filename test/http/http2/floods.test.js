// Bounded floods at a gateway of the test's own. `bench/` measures what they cost a quiet caller.
import { readFileSync } from 'node:fs';
import { beforeEach, describe, expect, test } from 'vitest';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { send } from '../../support/net/http.js';
import {
  FLAG,
  FRAME,
  frame,
  headerBlock,
  openRawHttp2,
  requestFrame,
  resetFrame,
} from '../../support/net/http2.js';
import { until } from '../../support/processes.js';

const MIB = 1 << 20;
const HALF_THE_CHARTS_LIMIT = 512 * MIB;
const world = useFilesWorld();
let app;
let gateway;
let sockets;
beforeEach(async () => {
  [app, gateway, sockets] = [await world.add(), await world.addGateway(), []];
  const block = Buffer.alloc(16 * MIB);
  app.workload.handle = ({ method }, response) => method === 'GET' && response.end(block);
  return () => gateway.stop('SIGINT');
});

const peakBytes = () =>
  Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${gateway.pid}/status`, 'utf8'))[1]) * 1024;
const streams = (length, framesOf) =>
  Buffer.concat(Array.from({ length }, (_, index) => framesOf(2 * index + 1)).flat());
const ask = (id, method, verb, flags) =>
  requestFrame(id, method, app.at(verb), world.tokens.owner, [], flags);

/** Sends the same on each connection, and waits until the gateway has read it all or has hung up. */
async function flood(connections, bytes) {
  while (sockets.length < connections) sockets.push(await openRawHttp2(gateway.port));
  for (const socket of sockets) {
    socket.write(bytes);
    socket.write(frame(FRAME.PING, 0, 0, '12345678'));
  }
  await until(() => sockets.every((socket) => socket.destroyed || socket.framesOf('PING')[0]), 50_000);
}

/** One header of 4 KB is put in the peer's table, and then each byte stands for it. */
function hugeHead(id) {
  const start = requestFrame(id, 'GET', '/', '').subarray(9);
  const indexed = id === 1 ? [0x40, ...headerBlock([['x', 'a'.repeat(4000)]]).subarray(1)] : [];
  return frame(FRAME.HEADERS, FLAG.END_HEADERS | FLAG.END_STREAM, id, [
    ...start,
    ...indexed,
    ...Array(15).fill(0xbe),
  ]);
}

const NO_WINDOW = frame(FRAME.SETTINGS, 0, 0, [0, 4, 0, 0, 0, 0]);
const FLOODS = {
  'slow readers': () =>
    flood(
      3,
      streams(250, (id) => ask(id, 'GET', '/log')),
    ),
  resets: () =>
    flood(
      20,
      streams(2000, (id) => [ask(id, 'GET', '/log'), resetFrame(id)]),
    ),
  'more streams than allowed': () =>
    flood(
      20,
      streams(1000, (id) => ask(id, 'POST', '/proxy', 0)),
    ),
  'tiny frames for huge heads, whose refusals are not read': () =>
    flood(40, Buffer.concat([NO_WINDOW, streams(250, hugeHead)])),
};

describe.runIf(process.platform === 'linux')('beside a flood of', () => {
  test.each(Object.keys(FLOODS))(
    '%s, another caller is served within half of the chart’s memory',
    async (name) => {
      await FLOODS[name]();
      const { status } = await send(gateway.url, app.at('/status'), {
        token: world.tokens.reader,
        version: '2',
      });
      expect([status, peakBytes() < HALF_THE_CHARTS_LIMIT]).toEqual([200, true]);
    },
  );
});

test('unread streams count against their caller’s share, and are given back', async () => {
  gateway = await world.addGateway({ limits: { bufferedMiBPerCaller: 1 } });
  await flood(
    1,
    streams(60, (id) => ask(id, 'GET', '/log')),
  );
  await expect
    .poll(() => gateway.records().find(({ outcome }) => outcome === 'cut')?.error)
    .toContain('1 MiB of buffered');
  sockets[0].destroy();
  await expect.poll(() => gateway.metric('sluice_buffered_bytes')).toBe(0);
});

test('connections with no call give way to newer ones, and one with a call does not', async () => {
  gateway = await world.addGateway({ limits: { bufferedMiB: 4 } });
  const busy = await openRawHttp2(gateway.port);
  busy.write(ask(1, 'POST', '/proxy', 0));
  await until(() => app.workload.requests.length);
  await flood(30, Buffer.alloc(0));
  await sockets[0].ended;
  expect([busy.destroyed, sockets.at(-1).destroyed]).toEqual([false, false]);
});
