import { once } from 'node:events';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import WebSocket from 'ws';
import { FrameReader } from '../../../dist/http/websocket/frames.js';
import { RULES, SERVICE_PORTS, template } from '../../support/gateway/manifests.js';
import { useClockedWorld } from '../../support/gateway/use-world.js';
import { clientFrame, WEBSOCKET_HEADERS } from '../../support/net/frames.js';
import { head, openRaw } from '../../support/net/http.js';
import { controlFrame, dataFrame, SPDY_PROTOCOL, streamOpener, words } from '../../support/net/spdy.js';
import { startTcp } from '../../support/net/tcp.js';
import { until, write } from '../../support/processes.js';

const world = useClockedWorld({}, { ...RULES, leaver: RULES.owner });
const pathOf = (name) =>
  `/apis/subresources.sluice.dev/v1alpha1/podviews/instances/proxy/api/v1/namespaces/default/pods/${name}/portforward`;
let path;
beforeAll(async () => {
  const oneVerb = template('database');
  oneVerb.metadata.annotations['sluice.dev/tcp-verbs'] = 'main/db';
  await world.apply([oneVerb]);
  const { name } = await world.add({ template: 'database', backends: [await startTcp(world)] });
  path = pathOf(name);
});

/** A session on a bare socket, since `ws` cannot offer kubectl's subprotocol. */
async function openSession({ port } = world.gateway, target = path, user = 'owner') {
  const socket = await openRaw(port);
  onTestFinished(() => socket.destroy());
  socket.write(
    head('GET', target, world.tokens[user], {
      ...WEBSOCKET_HEADERS,
      'Sec-WebSocket-Protocol': SPDY_PROTOCOL,
    }),
  );
  await until(() => socket.received.startsWith('HTTP/1.1 101'));
  const open = streamOpener();
  const session = {
    received: Buffer.alloc(0),
    send: (bytes) => socket.write(clientFrame(0x82, bytes)),
    open: async (id, headers) => session.send(await open(id, headers)),
    hears: (frame) => until(() => session.received.includes(frame), 10_000),
    /** Its data stream is `id`. */
    async connect(id) {
      const headers = { port: `${SERVICE_PORTS.tcp}`, requestid: `${id}` };
      await session.open(id - 2, { ...headers, streamtype: 'error' });
      await session.open(id, { ...headers, streamtype: 'data' });
    },
    echoes(id, text) {
      session.send(dataFrame(id, Buffer.from(text)));
      return session.hears(dataFrame(id, Buffer.from(text)));
    },
  };
  const listener = {
    onPiece: (bytes) => (session.received = Buffer.concat([session.received, bytes])),
    onControl: (_opcode, payload) => (session.close = `${payload.readUInt16BE()} ${payload.subarray(2)}`),
  };
  const reader = new FrameReader(listener, Infinity, 'client');
  socket.on('data', (chunk) => reader.push(chunk));
  return session;
}

test.each([
  ['bytes that are not SPDY', (session) => session.send(Buffer.from('GET / HTTP/1.1')), 'never opened'],
  ['headers that inflate too far', (session) => session.open(5, { port: 'a'.repeat(1 << 20) }), 'inflates'],
  [
    'a data stream with no error stream',
    (session) => session.open(5, { streamtype: 'data', requestid: '9' }),
    'error stream',
  ],
])('%s end that session only', async (_name, send, reason) => {
  const [bad, good] = [await openSession(), await openSession()];
  await Promise.all([bad.connect(3), good.connect(3)]);
  await send(bad);
  await expect.poll(() => bad.close).toMatch(new RegExp(`^1008 invalid SPDY: .*${reason}`));
  await good.echoes(3, 'still here');
});

test('a ping is answered', async () => {
  const session = await openSession();
  session.send(controlFrame(6, words(7)));
  await expect.poll(() => session.received).toEqual(controlFrame(6, words(7)));
});

test('streams past the limit of a session are refused', async () => {
  const session = await openSession();
  for (let index = 0; index <= 1024; index++)
    await session.open(2 * index + 1, { streamtype: 'error', requestid: `${index}` });
  await expect.poll(() => session.received.subarray(-16)).toEqual(controlFrame(3, words(2049, 3)));
});

test('a connection past the caller’s limit is reset, with no text that would end kubectl', async () => {
  const session = await openSession(await world.addGateway({ limits: { perCaller: 2 } }));
  await session.connect(3);
  await session.connect(7);
  await session.hears(Buffer.concat([controlFrame(3, words(7, 5)), dataFrame(5, Buffer.alloc(0), true)]));
  await session.echoes(3, 'still here');
  expect(session.received.includes('limit')).toBe(false);
});

test('a drain ends a session, and records it and its connection as cut', async () => {
  const gateway = await world.addGateway({ drainSeconds: 2 });
  const session = await openSession(gateway);
  await session.connect(3);
  await session.echoes(3, 'hello');
  await world.clock.runUntil(gateway.drain());
  expect(session.close).toBe('1001 the gateway is shutting down');
  expect(gateway.records().filter(({ type }) => type === 'tunnel')).toMatchObject([
    { outcome: 'cut' },
    { outcome: 'cut' },
  ]);
});

test('a session stays open for a second after a lost right is explained, so that kubectl can print it', async () => {
  const gateway = await world.addGateway({ recheckSeconds: 0.1 });
  const app = await world.add({ template: 'database', backends: [await startTcp(world)] });
  const session = await openSession(gateway, pathOf(app.name), 'leaver');
  await session.connect(3);
  await session.echoes(3, 'hello');
  write(world.folder, 'leaver.token', 'another-token-altogether');
  // In steps of 1 ms, to learn when the explanation was sent.
  while (!session.received.includes('token')) await gateway.pass(1);
  await gateway.pass(999);
  expect(session.close).toBeUndefined();
  await gateway.pass(1);
  await expect.poll(() => session.close).toMatch(/^1008/);
});

test('?ports= takes one port', async () => {
  const headers = { Authorization: `Bearer ${world.tokens.owner}` };
  const socket = new WebSocket(`${world.gateway.url}${path}?ports=5432,80`, 'v4.channel.k8s.io', { headers });
  expect((await once(socket, 'error'))[0].message).toMatch('400');
});
