import { readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { beforeAll, describe, expect, test } from 'vitest';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { clientFrame, WEBSOCKET_HEADERS } from '../../support/net/frames.js';
import { head, openRaw } from '../../support/net/http.js';
import { startTcp } from '../../support/net/tcp.js';
import { until } from '../../support/processes.js';

const MIB = 1 << 20;
const HALF_THE_CHARTS_LIMIT = 512 * MIB;
const EXEC_CHUNKS = 20_000;

const world = useFilesWorld();
const peakBytes = () =>
  Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${world.gateway.pid}/status`, 'utf8'))[1]) * 1024;

/** Connections that send `bytes` and never read. */
function flood(count, ...bytes) {
  return Array.from({ length: count }, () => {
    const socket = connect(world.gateway.port, '127.0.0.1').on('error', () => {});
    for (const each of bytes) socket.write(each);
    return socket;
  });
}

describe.runIf(process.platform === 'linux')('while one token does its worst', () => {
  const seen = {};
  beforeAll(async () => {
    const token = world.tokens.owner;
    const sink = await startTcp(world, (socket) => socket.resume());
    const [tunnels, web, other] = [
      await world.add({ backends: [sink] }),
      await world.add(),
      await world.add(),
    ];
    const block = Buffer.alloc(16 * MIB);
    web.workload.handle = ({ method }, response) => method === 'GET' && response.end(block);

    const sockets = flood(500, head('GET', tunnels.at('/portforward'), token, WEBSOCKET_HEADERS));
    await until(() => sink.sockets.size === 500);
    const mostOfAMessage = clientFrame(0x82, Buffer.alloc(2 * MIB)).subarray(0, -1000);
    for (const socket of sockets) socket.write(mostOfAMessage);
    const exec = head('POST', web.at('/components/main/exec'), token, { 'Transfer-Encoding': 'chunked' });
    sockets.push(
      ...flood(64, exec, Buffer.from('1\r\n \r\n'.repeat(EXEC_CHUNKS))),
      ...flood(100, head('GET', web.at('/api'), token)),
      ...flood(100, head('POST', web.at('/api'), token, { 'Content-Length': block.length }), block),
    );
    await until(() => sockets.slice(0, 564).every((socket) => socket.writableLength === 0));
    await until(() => web.workload.requests.length === 200);
    seen.otherStatus = (await world.send(other.at('/api'), { token: world.tokens.reader })).status;
    seen.tunnels = sink.sockets.size;
    seen.buffered = await world.gateway.metric('sluice_buffered_bytes');
    for (const socket of sockets) socket.destroy();
    await web.workload.stop();
  });

  test('the gateway stays under half of the chart’s memory limit', ({ annotate }) => {
    expect(peakBytes()).toBeLessThan(HALF_THE_CHARTS_LIMIT);
    return annotate(`peak: ${Math.round(peakBytes() / MIB)} MiB`);
  });

  test('another caller is served', () => expect(seen.otherStatus).toBe(200));

  test('an unfinished message costs no tunnel', () => expect(seen.tunnels).toBe(500));

  test('what waits is counted, within the caller’s share', () => {
    expect(seen.buffered).toBeGreaterThan(MIB);
    expect(seen.buffered).toBeLessThanOrEqual(64 * MIB);
  });

  test('all of it is given back afterwards', () =>
    expect.poll(() => world.gateway.metric('sluice_buffered_bytes')).toBe(0));
});

test('a caller who stops reading many answers has them cut at their share', async () => {
  const app = await world.add();
  const block = Buffer.alloc(32 * MIB);
  app.workload.handle = (_request, response) => response.end(block);
  const gateway = await world.addGateway({ limits: { bufferedMiBPerCaller: 1 } });
  const sockets = Array.from({ length: 40 }, () => connect(gateway.port, '127.0.0.1').on('error', () => {}));
  for (const socket of sockets) socket.write(head('GET', app.at('/api'), world.tokens.owner));
  await expect
    .poll(() => gateway.logs().find(({ outcome }) => outcome === 'cut'))
    .toMatchObject({ step: 'limit', error: expect.stringContaining('1 MiB of buffered bytes') });
  for (const socket of sockets) socket.destroy();
});

test('exec bodies of one-byte chunks take memory for their bytes, not their chunks', async () => {
  const app = await world.add();
  // A heap that a Buffer for each chunk would overflow.
  const gateway = await world.addGateway({}, { nodeArgs: ['--max-old-space-size=64'] });
  const exec = head('POST', app.at('/components/main/exec'), world.tokens.owner, {
    'Transfer-Encoding': 'chunked',
  });
  const callers = await Promise.all([1, 2, 3].map(() => openRaw(gateway.port)));
  for (const caller of callers) caller.write(`${exec}${'1\r\n \r\n'.repeat(500_000)}0\r\n\r\n`);
  await until(() => callers.every(({ received, destroyed }) => received || destroyed));
  expect(callers.map(({ received }) => received.slice(0, 12))).toEqual(Array(3).fill('HTTP/1.1 400'));
});
