import { beforeAll, describe, expect, test } from 'vitest';
import { useClockedWorld } from '../../support/gateway/use-world.js';
import { head, openRaw } from '../../support/net/http.js';
import { until } from '../../support/processes.js';

const world = useClockedWorld();
const spdy = { Connection: 'Upgrade', Upgrade: 'SPDY/3.1' };

describe('any protocol is spliced', () => {
  async function connect() {
    const app = await world.add();
    app.workload.handleUpgrade = (_request, socket) => {
      socket.write('HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n\r\nhello ');
      socket.pipe(socket);
    };
    const socket = await world.raw('POST', app.at('/proxy'), spdy, 'early');
    await until(() => socket.received.endsWith('early'), 10_000);
    return socket;
  }

  test('with the bytes that came early on either side', async () => {
    const socket = await connect();
    expect(socket.received).toMatch(/^HTTP\/1.1 101.*SPDY\/3.1.*X-Request-Id.*\r\n\r\nhello early$/s);
    socket.destroy();
  });

  test('through a half-close', async () => {
    const socket = await connect();
    socket.end(' last');
    await socket.ended;
    expect(socket.received).toMatch(/early last$/);
  });
});

describe('after a 101', () => {
  async function connect(options) {
    const app = await world.add();
    let peer;
    app.workload.handleUpgrade = (_request, socket) => {
      peer = socket.on('data', (chunk) => (peer.received += chunk));
      peer.received = '';
      socket.write('HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n\r\n');
    };
    const socket = await openRaw(world.gateway.port, options);
    socket.write(head('GET', app.at('/proxy'), world.tokens.owner, spdy));
    await until(() => socket.received);
    return {
      socket,
      peer,
      record: () => world.gateway.records().find(({ instance }) => instance === app.name),
    };
  }

  test('a caller who half-closes reads what comes four minutes later', async () => {
    const { socket, peer } = await connect();
    socket.end();
    await world.pass(240_000);
    peer.end('late');
    await socket.ended;
    expect(socket.received).toMatch(/late$/);
  });

  test('a workload that resets is recorded as a cut', async () => {
    const { peer, record } = await connect();
    peer.resetAndDestroy();
    await expect.poll(record).toMatchObject({ status: 101, outcome: 'cut' });
  });
});

describe('an answer other than 101', () => {
  let smuggled = '';
  const page = 'n'.repeat(3_000_000);
  let socket;
  beforeAll(async () => {
    const app = await world.add();
    app.workload.handleUpgrade = (_request, socket, early) => {
      smuggled += early;
      socket.on('data', (chunk) => (smuggled += chunk));
      socket.write(`HTTP/1.1 403 No\r\nContent-Length: ${page.length}\r\n\r\n${page}`);
    };
    socket = await world.raw('GET', app.at('/proxy'), spdy, head('POST', '/sync', ''));
    await socket.ended;
  });

  test('is relayed whole before the connection is closed', () => {
    expect(socket.received.startsWith('HTTP/1.1 403') && socket.received.endsWith(`\r\n\r\n${page}`)).toBe(
      true,
    );
  });

  test('lets no early byte through to the workload', () => expect(smuggled).toBe(''));
});

test.each([
  ['leaves', (socket) => socket.end()],
  ['sends a little and leaves', (socket) => socket.end('early')],
  ['sends over 256 KiB', (socket) => socket.write(Buffer.alloc(300_000))],
])('a caller who %s before the 101 frees the workload’s connection', async (_name, act) => {
  const app = await world.add();
  app.workload.handleUpgrade = (_request, socket) => socket.resume().on('end', () => socket.end());
  const socket = await world.raw('GET', app.at('/proxy'), spdy);
  await expect.poll(() => app.workload.requests).toHaveLength(1);
  act(socket);
  await expect.poll(() => app.workload.sockets.size).toBe(0);
});
