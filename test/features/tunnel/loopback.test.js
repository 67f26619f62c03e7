import { once } from 'node:events';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { Client } from '../../../dist/index.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { openWebSocket } from '../../support/net/http.js';
import { startTcp } from '../../support/net/tcp.js';
import { freePort, scratch, until, write } from '../../support/processes.js';
import { SSH_RULES, sshTemplate } from '../../support/ssh.js';

const world = useFilesWorld({ tokens: { keyFiles: [write(scratch(), 'key', 'k'.repeat(64))] } }, SSH_RULES);
const clientOf = (token = world.tokens.owner) => new Client({ server: world.gateway.url, token });
const saying = (word, host = world.host, port = 0) =>
  startTcp({ host, own: world.own }, (socket) => socket.end(word), port);
const dial = (port, token, name = app.name) => clientOf(token).dial({ name }, port);
let app;
let inside;

beforeAll(async () => {
  await world.apply([sshTemplate()]);
  inside = await saying('inside');
  app = await world.addAgent(['sleep', '600'], {
    template: 'with-ssh',
    tcpPort: (await saying('declared')).port,
  });
});

async function forwarded(remotePort, token) {
  const forward = await clientOf(token).portForward({ name: app.name }, { port: 0, remotePort });
  onTestFinished(() => forward.close());
  return text(connect(Number(forward.address.split(':')[1]), '127.0.0.1'));
}

test('port-forward reaches a port that is not declared, through the agent', async () => {
  expect(await forwarded(inside.port)).toBe('inside');
});

test('the declared port still leads to the Service, with no right to exec', async () => {
  expect(await forwarded(5432, world.tokens.forwarder)).toBe('declared');
});

test("the Pod view's port-forward reaches it too", async () => {
  const pod = `/apis/subresources.sluice.dev/v1alpha1/podviews/instances/proxy/api/v1/namespaces/default/pods/${app.name}`;
  const protocols = ['v4.channel.k8s.io'];
  const tunnel = await world.openWebSocket(`${pod}/portforward?ports=${inside.port}`, { protocols });
  await tunnel.closed;
  expect(`${tunnel.messages.at(-1)}`).toBe('\0inside');
});

test('a server on ::1 alone is reached', async ({ skip }) => {
  // The agent tries 127.0.0.1 first, where the kernel may have given a port of its choice to another server.
  const server = await saying('six', '::1', await freePort()).catch(() => skip('this machine has no IPv6'));
  expect(await text(await dial(server.port))).toBe('six');
});

test.each([
  ['forwarder', /loopback needs exec: user "forwarder" cannot create instances\/exec/],
  ['commander', /cannot create instances\/portforward/],
])('loopback needs both rights, so %s is refused', async (user, message) => {
  await expect(dial(inside.port, world.tokens[user])).rejects.toThrow(message);
});

test.each(['exec', 'portforward'])('a token for %s alone does not reach loopback', async (verb) => {
  const { token } = await clientOf().createToken({ name: app.name }, { verbs: [verb] });
  await expect(dial(inside.port, token)).rejects.toThrow(/this Sluice token is only for/);
});

test.each(['port', 'execPort'])("the agent's own %s is refused", async (key) => {
  await expect(dial(app.workload[key])).rejects.toThrow(/is the agent's own/);
});

test('the agent dials nothing without its token', async () => {
  const opening = openWebSocket(app.workload.execUrl, `/loopback?port=${inside.port}`);
  await expect(opening).rejects.toMatchObject({ status: 401 });
});

test('a component with only bounded exec has no loopback', async () => {
  const { name } = await world.add({ backends: [inside] });
  await expect(dial(inside.port, undefined, name)).rejects.toThrow(
    /needs one component with interactive exec/,
  );
});

test('an older agent is told apart from a closed port', async () => {
  const older = await startTcp(world, (socket) =>
    socket.end('HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n'),
  );
  const { name } = await world.add({ template: 'with-ssh', backends: [older] });
  await expect(dial(inside.port, undefined, name)).rejects.toThrow(
    /cannot dial loopback; use a newer Sluice agent/,
  );
});

test('a reset by the server is an error, and not an end', async () => {
  const server = await startTcp(world, (socket) => socket.once('data', () => socket.resetAndDestroy()));
  const stream = await dial(server.port);
  stream.write('hello');
  await expect(text(stream)).rejects.toThrow(/the connection was reset/);
});

test('a caller that is cut resets the connection', async () => {
  const server = await startTcp(world, () => {});
  const stream = await dial(server.port);
  const [socket] = await until(() => server.sockets.size > 0 && server.sockets);
  stream.destroy();
  expect((await once(socket.resume(), 'error'))[0].code).toBe('ECONNRESET');
});

test('a caller that does not read holds the server back', async () => {
  let sent = 0;
  const server = await startTcp(world, async (socket) => {
    const chunk = Buffer.alloc(1024 * 1024);
    for (; sent < 256 && !socket.destroyed; sent++)
      await new Promise((resolve) => socket.write(chunk, resolve));
  });
  const stream = await dial(server.port);
  onTestFinished(() => stream.destroy());
  for (let before = -1; sent !== before; await new Promise((resolve) => setTimeout(resolve, 200)))
    before = sent;
  expect(sent).toBeLessThan(128);
});

test('a connection has the record of a tunnel, with its port', async () => {
  const server = await saying('recorded');
  await text((await dial(server.port)).end());
  const target = `${app.namespace}/${app.name}:localhost:${server.port}`;
  const record = await until(() => world.gateway.records().find((each) => each.target === target));
  expect(record).toMatchObject({ user: 'owner', verb: 'portforward', type: 'tunnel', bytesOut: 8 });
});
