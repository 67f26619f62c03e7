import { once } from 'node:events';
import { connect as connectTls } from 'node:tls';
import { beforeAll, describe, expect, test } from 'vitest';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { certificate } from '../../support/net/certificates.js';
import { head, openRaw, send } from '../../support/net/http.js';
import { findProgram, scratch, until, write } from '../../support/processes.js';

const world = useFilesWorld({ limits: { connectionsPerAddress: 20 } });
const prlimit = findProgram('prlimit');
let app;
let tls;
beforeAll(async () => {
  app = await world.add();
  const { cert, key } = certificate('gateway');
  tls = { certFile: write(scratch(), 'tls.crt', cert), keyFile: write(scratch(), 'tls.key', key) };
});

const closings = (gateway, limit) => gateway.metric('sluice_connection_limits_total', `"${limit}"`);
const openMany = (count, { port }) => Promise.all(Array.from({ length: count }, () => openRaw(port)));
const status = async ({ url }) =>
  (await send(url, app.at('/api'), { token: world.tokens.owner, rejectUnauthorized: false })).status;

describe.each(['plain', 'TLS'])('at limits.connections, on a %s listener', (kind) => {
  let gateway;
  const held = {};
  beforeAll(async () => {
    const listen = { port: 0, ...(kind === 'TLS' && { tls }) };
    gateway = await world.addGateway({ listen, limits: { connections: 2 } });
  });

  async function ask(verb) {
    const socket =
      kind === 'TLS'
        ? connectTls({ host: '127.0.0.1', port: gateway.port, rejectUnauthorized: false })
        : await openRaw(gateway.port);
    socket.on('error', () => {}).write(head('GET', app.at(verb), world.tokens.owner));
    await once(socket, 'data');
    return socket;
  }

  test('a silent connection gives way first', async () => {
    held.idle = await ask('/status');
    const silent = await openRaw(gateway.port);
    await until(async () => (await gateway.metric('sluice_open_connections')) === 2);
    await ask('/log');
    await expect.poll(() => [silent.destroyed, held.idle.destroyed]).toEqual([true, false]);
  });

  test('then an idle one does', async () => {
    await ask('/log');
    await expect.poll(() => held.idle.destroyed).toBe(true);
  });

  test('when all are busy, the new one is refused', () => expect(status(gateway)).rejects.toThrow());

  test('each is counted once', async () => {
    const counts = ['evicted', 'total', 'handshake'].map((limit) => closings(gateway, limit));
    expect(await Promise.all(counts)).toEqual([2, 1, 0]);
    await gateway.stop();
  });
});

describe('limits.connectionsPerAddress', () => {
  test('refuses the next connection from that address', async () => {
    const sockets = await openMany(21, world.gateway);
    await expect.poll(() => closings(world.gateway, 'address')).toBeGreaterThan(0);
    for (const socket of sockets) socket.destroy();
    await until(async () => (await world.gateway.metric('sluice_open_connections')) === 0);
  });

  test('does not apply to a trusted proxy', async () => {
    const listen = { port: 0, trustedProxies: ['127.0.0.1'] };
    const gateway = await world.addGateway({ listen, limits: { connectionsPerAddress: 1 } });
    await openMany(3, gateway);
    expect(await status(gateway)).toBe(200);
  });
});

// In real time, since Node times the handshake.
test('a TLS handshake that drips is closed', async () => {
  const gateway = await world.addGateway({ listen: { port: 0, tls }, limits: { headSeconds: 1 } });
  const socket = await openRaw(gateway.port);
  socket.write(Buffer.of(0x16, 3, 1, 2, 0));
  const timer = setInterval(() => socket.write('\x01'), 100);
  await socket.ended;
  clearInterval(timer);
  expect(await closings(gateway, 'handshake')).toBe(1);
});

test('little more than 64 MiB is read after a refusal', async () => {
  const socket = await openRaw(world.gateway.port, { allowHalfOpen: true });
  socket.write(head('POST', app.at('/api'), undefined, { 'Content-Length': 1e12 }));
  const block = Buffer.alloc(1 << 20);
  let sent = 0;
  while (sent < 128 && !(await new Promise((resolve) => socket.write(block, resolve)))) sent++;
  expect(sent).toBeLessThan(128);
});

test.runIf(prlimit)(
  'with few file descriptors, a flood of connections is shed and callers are served',
  async () => {
    const gateway = await world.addGateway({ limits: {} }, { launcher: [prlimit, '--nofile=256:256'] });
    const sockets = await openMany(400, gateway);
    expect(await status(gateway)).toBe(200);
    expect(await closings(gateway, 'evicted')).toBeGreaterThan(300);
    for (const socket of sockets) socket.destroy();
    await expect.poll(() => gateway.metric('sluice_open_connections')).toBe(0);
  },
);
