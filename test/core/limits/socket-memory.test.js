// Real sockets, and the kernel's own tables. Only the cgroup is made up: test/node/memory.test.js has a real one.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { describe, expect, onTestFinished, test } from 'vitest';
import { SocketMemory } from '../../../dist/core/limits/socket-memory.js';
import { Connection } from '../../../dist/http/connection.js';
import { readKernelBuffers } from '../../../dist/http/kernel-buffers.js';
import { useClockedWorld } from '../../support/gateway/use-world.js';
import { until } from '../../support/processes.js';

const KIB = 1024;
const MIB = 1024 * KIB;

const world = useClockedWorld({ limits: { bufferedMiBPerCaller: 1 } });

/** One check, in a cgroup of 3 MiB whose sockets hold `socketBytes`. */
async function check(socketBytes, processBytes = 0) {
  const log = { debug: ({ err }) => expect.unreachable(err) };
  const memory = new SocketMemory({ limitBytes: 3 * MIB, usage: () => ({ socketBytes, processBytes }) }, log);
  await memory.check().finally(() => memory.close());
}

/** What the kernel has yet to send to a caller, even from a socket that has been closed. */
function unsentTo({ localPort, remotePort }) {
  const hex = (port) => port.toString(16).toUpperCase().padStart(4, '0');
  // The caller's port alone would also find an old connection to another server.
  const row = new RegExp(`: \\w+:${hex(remotePort)} \\w+:${hex(localPort)} \\w+ (\\w+):`);
  return Number(`0x${row.exec(readFileSync('/proc/self/net/tcp', 'latin1'))?.[1] ?? 0}`);
}

/** A caller who reads nothing of an answer of `length` bytes, once the kernel holds `heldBytes` of it. */
async function stall(length, heldBytes) {
  const app = await world.add();
  app.workload.handle = (_request, response) => response.end(Buffer.alloc(length));
  const socket = (await world.raw('GET', app.at('/proxy'))).pause();
  onTestFinished(() => socket.resetAndDestroy());
  await until(() => unsentTo(socket) > heldBytes);
  return socket;
}

const stallDownload = () => stall(64 * MIB, MIB);

async function stallEndedAnswer(length) {
  const socket = await stall(length, 0);
  await until(async () =>
    (await readKernelBuffers()).some(
      ({ connection }) => connection.socket.remotePort === socket.localPort && !connection.meter,
    ),
  );
  return socket;
}

describe.runIf(process.platform === 'linux')("the kernel's buffers", () => {
  test('cost no call while sockets hold under a third of the memory limit', async () => {
    const socket = await stallDownload();
    await check(MIB - 1);
    await world.pass(0);
    expect(await world.gateway.metric('sluice_buffered_bytes')).toBeGreaterThan(0);
    expect(unsentTo(socket)).toBeGreaterThan(MIB);
  });

  test('count sooner when the process has left them less than that', async () => {
    const socket = await stallDownload();
    await check(MIB - 1, 2 * MIB);
    await expect.poll(() => unsentTo(socket)).toBe(0);
  });

  describe('past that', () => {
    test("are freed at once, for a call that they take over its caller's limit", async () => {
      const socket = await stallDownload();
      await check(2 * MIB);
      await expect.poll(() => unsentTo(socket)).toBe(0);
    });

    test('are freed for a large answer whose call has ended', async () => {
      const socket = await stallEndedAnswer(900 * KIB);
      await check(2 * MIB);
      await expect.poll(() => unsentTo(socket)).toBe(0);
    });

    test('are kept for a small one', async () => {
      const socket = await stallEndedAnswer(300 * KIB);
      await check(2 * MIB);
      await world.pass(0);
      expect(unsentTo(socket)).toBeGreaterThan(0);
    });

    test('do not stay counted for a call that is within its limit', async () => {
      const app = await world.add();
      app.workload.handle = (_request, response) => response.write(Buffer.alloc(600 * KIB));
      const socket = (await world.raw('GET', app.at('/proxy'))).pause();
      onTestFinished(() => socket.resetAndDestroy());
      await until(() => unsentTo(socket) > 300 * KIB);
      await check(2 * MIB);
      await expect.poll(() => world.gateway.metric('sluice_buffered_bytes')).toBe(0);
    });
  });

  test.for(['127.0.0.1', '::ffff:127.0.0.1', '::1'])('are found for a peer at %s', async (host, { skip }) => {
    const server = createServer({ pauseOnConnect: true }).listen(0, host);
    await once(server, 'listening').catch(() => skip('this machine has no IPv6'));
    const caller = connect(server.address().port, host);
    const [socket] = await once(server, 'connection');
    const connection = new Connection(socket);
    onTestFinished(() => [caller.destroy(), socket.destroy(), server.close()]);
    caller.write('unread');
    const held = async () => (await readKernelBuffers()).find((it) => it.connection === connection)?.bytes;
    await expect.poll(held).toBe(6);
  });
});
