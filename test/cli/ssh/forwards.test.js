import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createReadStream } from 'node:fs';
import { connect, createServer } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { SocksClient } from 'socks';
import { expect, onTestFinished, test } from 'vitest';
import { startTcp } from '../../support/net/tcp.js';
import { freePort, isRunning, until } from '../../support/processes.js';
import { useSsh } from '../../support/ssh.js';

const s = useSsh();

/** `flags` gets a free local port. Resolves once ssh listens on it. */
async function startForward(flags, { host = s.host, ...options } = {}) {
  const port = await freePort();
  const ssh = s.start('ssh', [...flags(port), host, 'echo ready; cat'], options);
  await ssh.waitFor(/ready/);
  return Object.assign(ssh, { port });
}

const local = (to) => (port) => ['-L', `127.0.0.1:${port}:${to}`];
const dynamic = (port) => ['-D', `127.0.0.1:${port}`];
const open = (port) => connect({ host: '127.0.0.1', port, allowHalfOpen: true }).on('error', () => {});

async function bySocks(proxyPort, host, port) {
  const proxy = { host: '127.0.0.1', port: proxyPort, type: 5 };
  return (await SocksClient.createConnection({ proxy, command: 'connect', destination: { host, port } }))
    .socket;
}

test('-L carries any bytes both ways, and the answer that follows a half-close', async () => {
  const server = await startTcp(s.world, (socket) => {
    const chunks = [];
    socket.on('data', (chunk) => chunks.push(chunk)).on('end', () => socket.end(Buffer.concat(chunks)));
  });
  const { port } = await startForward(local(`localhost:${server.port}`));
  const bytes = randomBytes(8 * 1024 * 1024);
  expect((await buffer(open(port).end(bytes))).equals(bytes)).toBe(true);
});

test('-L carries what is sent after the server has half-closed', async () => {
  let heard = '';
  const server = await startTcp(s.world, (socket) =>
    socket.end('greeting').on('data', (text) => (heard += text)),
  );
  const { port } = await startForward(local(`127.0.0.1:${server.port}`));
  const socket = open(port).resume();
  await once(socket, 'end');
  socket.end('reply');
  await expect.poll(() => heard).toBe('reply');
});

test('-D reaches no other host, by name or by address', async () => {
  const other = await startTcp({ host: '127.0.0.2', own: s.world.own });
  const ssh = await startForward(dynamic);
  for (const host of ['127.0.0.2', 'other.invalid', 'localhost.invalid']) {
    await expect(bySocks(ssh.port, host, other.port)).rejects.toThrow();
    await ssh.waitFor(new RegExp(`sluice: only the workload's own loopback can be reached, and "${host}"`));
  }
  expect(other.sockets.size).toBe(0);
});

test('a connection that its client resets ends at the server too', async () => {
  const server = await startTcp(s.world, (socket) => createReadStream('/dev/zero').pipe(socket));
  const { port } = await startForward(local(`localhost:${server.port}`));
  const socket = open(port);
  await once(socket, 'data');
  socket.resetAndDestroy();
  await expect.poll(() => server.sockets.size).toBe(0);
});

test('a closed port is told', async () => {
  const closed = await freePort();
  const { code, stderr } = await s.ssh(['-W', `localhost:${closed}`, s.host]);
  expect([code, stderr]).toEqual([
    255,
    expect.stringContaining(`sluice: nothing in the Pod listens on port ${closed}`),
  ]);
});

test.each([
  ['-R', ['-R', '0:localhost:1'], 'remote forwarding (-R) is not offered'],
  ['-Y', ['-Y', '-o', 'XAuthLocation=/nonexistent'], 'X11 forwarding is not offered'],
  ['-A', ['-A'], 'agent forwarding is not offered'],
])('%s is refused with a message, and the command runs', async (_name, flags, message) => {
  // ssh asks only if it has a display and an agent. It uses neither.
  const agent = `${s.remote()}/agent`;
  const server = createServer((socket) => socket.destroy()).listen(agent);
  onTestFinished(() => server.close());
  const env = { ...s.world.env().env, DISPLAY: ':4242', SSH_AUTH_SOCK: agent };
  const { stdout, stderr } = await s.ssh([...flags, s.host, 'echo ran'], { env });
  expect([stdout, stderr]).toEqual(['ran\n', expect.stringContaining(`sluice: ${message}`)]);
});

test("an editor's steps work, through a rollout of the gateway, and its server outlives ssh", async () => {
  const [gatewayPort, socksPort] = [await freePort(), await freePort()];
  const startGateway = () => s.world.addGateway({ listen: { port: gatewayPort }, drainSeconds: 1 });
  const old = await startGateway();
  const env = s.world.env({ SLUICE_SERVER: old.url }).env;
  const ssh = s.start('ssh', ['-T', ...dynamic(socksPort), s.host, 'sh'], { env });
  const server = `net.createServer((s) => s.on('error', () => {}).once('data', () => s.end('editor'))).listen(0, '127.0.0.1', function () { console.log(process.pid, this.address().port) })`;
  ssh.child.stdin.write(`"${process.execPath}" -e "${server}" > server.log 2>&1 < /dev/null &
    until [ -s server.log ]; do sleep 0.05; done; echo "listening $(cat server.log)"\n`);
  const [, pid, port] = (await ssh.waitFor(/listening (\d+) (\d+)/)).map(Number);
  onTestFinished(() => process.kill(pid));
  const ask = async () => `${await buffer((await bySocks(socksPort, '127.0.0.1', port)).end('hello'))}`;
  expect(await ask()).toBe('editor');

  await old.stop('SIGTERM');
  const askedMeanwhile = ask();
  ssh.child.stdin.write('echo "shell $$ goes on"; sleep 600\n');
  await startGateway();
  const [, shell] = await ssh.waitFor(/shell (\d+) goes on/);
  expect(await askedMeanwhile).toBe('editor');

  await ssh.stop('SIGTERM');
  await until(() => !isRunning(Number(shell)), 5000);
  expect(isRunning(pid)).toBe(true);
});
