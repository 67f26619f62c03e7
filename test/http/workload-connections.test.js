import { describe, test } from 'vitest';
import { instanceWithRuntime } from '../support/gateway/manifests.js';
import { useClockedWorld } from '../support/gateway/use-world.js';
import { head, openRaw, send } from '../support/net/http.js';
import { startTcp } from '../support/net/tcp.js';
import { until } from '../support/processes.js';

const world = useClockedWorld();
const ok = (fields = '') => `HTTP/1.1 200 OK\r\n${fields}Content-Length: 2\r\n\r\nok`;
const FORGED = 'HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nforged';
const POST = { method: 'POST', body: 'x' };

/** A workload that answers each head with `reply`. `used` has the socket of each request. */
async function scripted(reply) {
  const used = [];
  const backend = await startTcp(world, (socket) =>
    socket.on('data', (chunk) => {
      if (!/^[A-Z]+ \//.test(chunk.toString('latin1', 0, 10))) return;
      used.push(socket);
      if (typeof reply === 'string') socket.write(reply);
      else reply(socket);
    }),
  );
  const app = await world.add({ backends: [backend] });
  const call = (options) => world.send(app.at('/proxy'), options);
  return { ...app, used, send: call, connections: () => new Set(used).size };
}

describe('a connection to a workload', () => {
  test('is reused after a whole answer', async ({ expect }) => {
    const app = await scripted(ok());
    await app.send();
    await app.send();
    expect(app.connections()).toBe(1);
  });

  test('is not shared with another namespace at the same address', async ({ expect }) => {
    const app = await scripted(ok());
    const twins = ['left', 'right'];
    await world.apply(twins.flatMap((name) => instanceWithRuntime(name, `of-${name}`, [app.workload])));
    const gateway = await world.addGateway({ runtimeNamespace: 'of-{name}' });
    for (const name of [...twins, ...twins])
      await send(gateway.url, world.path(name, '/api'), { token: world.tokens.owner });
    await gateway.stop();
    expect(app.used.map((socket) => app.used.indexOf(socket))).toEqual([0, 1, 0, 1]);
  });

  test.for([
    ['bytes behind the answer', ok() + FORGED],
    ['a HEAD', 'HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n', { method: 'HEAD' }],
    ['a 204 that claims a body', 'HTTP/1.1 204 No Content\r\nContent-Length: 5\r\n\r\n'],
    ['Connection: close', ok('Connection: close\r\n')],
  ])('is not reused after %s', async ([, answer, options], { expect }) => {
    const app = await scripted(answer);
    await app.send(options);
    expect((await app.send()).text).not.toBe('forged');
    expect(app.used).toHaveLength(2);
    expect(app.connections()).toBe(2);
  });

  test('is not reused after bytes that come while it is idle', async ({ expect }) => {
    const app = await scripted(ok());
    await app.send();
    app.used[0].write(FORGED);
    await until(() => app.used[0].readableEnded);
    expect([(await app.send()).text, app.connections()]).toEqual(['ok', 2]);
  });

  test('is not reused after an unfinished request body', async ({ expect }) => {
    const app = await scripted(ok());
    const caller = await world.raw('POST', app.at('/api'), { 'Content-Length': 10 }, 'half');
    await until(() => caller.received.endsWith('ok'));
    expect([(await app.send()).text, app.connections()]).toEqual(['ok', 2]);
    caller.destroy();
  });
});

describe('a POST keeps clear of an idle close', () => {
  test.for([
    ['reuses a connection until 1 s before an announced timeout', 'Keep-Alive: timeout=5\r\n', 3999, 1],
    ['leaves one 1 s before an announced timeout', 'Keep-Alive: timeout=5\r\n', 4000, 2],
    ['reuses one for half of a short announced timeout', 'Keep-Alive: timeout=1\r\n', 499, 1],
    ['leaves one at half of a short announced timeout', 'Keep-Alive: timeout=1\r\n', 500, 2],
    ['reuses one with no announced timeout for 1 s', '', 999, 1],
    ['leaves one with no announced timeout after 1 s', '', 1000, 2],
  ])('it %s', async ([, fields, idleMs, connections], { expect }) => {
    const app = await scripted(ok(fields));
    await app.send();
    await world.pass(idleMs);
    expect([(await app.send(POST)).status, app.connections()]).toEqual([200, connections]);
  });

  test.for(['end', 'resetAndDestroy'])(
    'it learns of a shorter timeout from %s(), and leaves at half of it',
    async (close, { expect }) => {
      const app = await scripted(ok());
      await app.send();
      await world.pass(300);
      app.used[0][close]();
      await world.pass(0);
      await app.send();
      await world.pass(150);
      expect([(await app.send(POST)).status, app.connections()]).toEqual([200, 3]);
    },
  );
});

test('a 413 from a workload that closes without reading the body reaches the caller', async ({ expect }) => {
  const app = await scripted((socket) =>
    socket.pause().write('HTTP/1.1 413 Too Large\r\nContent-Length: 3\r\n\r\nbig', () => socket.destroy()),
  );
  const body = Buffer.alloc(4 << 20);
  for (let round = 0; round < 20; round++) {
    const caller = await world.raw('POST', app.at('/api'), { 'Content-Length': body.length });
    caller.write(body);
    await until(() => caller.received);
    caller.destroy();
    expect(caller.received).toMatch(/^HTTP\/1.1 413/);
  }
});

describe('answers', () => {
  test.for([
    [10, 200],
    [11, 502],
  ])('after %i interim answers, the caller gets a %i', async ([count, status], { expect }) => {
    const app = await scripted('HTTP/1.1 103 Early Hints\r\n\r\n'.repeat(count) + ok());
    const caller = await world.raw('GET', app.at('/api'), { Connection: 'close' });
    await caller.ended;
    expect(caller.received.match(/HTTP\/1.1 \d+/g)).toEqual([`HTTP/1.1 ${status}`]);
  });

  test('one that ends at the close is whole', async ({ expect }) => {
    const app = await scripted((socket) => socket.end('HTTP/1.0 200 OK\r\n\r\nall of it'));
    expect((await app.send()).text).toBe('all of it');
  });

  test('trailers are dropped', async ({ expect }) => {
    const app = await scripted(
      'HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\nX-Late: 1\r\n\r\n',
    );
    const caller = await world.raw('GET', app.at('/api'), { Connection: 'close' });
    await caller.ended;
    expect(caller.received).toMatch(/\r\n\r\n2\r\nok\r\n0\r\n\r\n$/);
  });

  test('an HTTP/1.0 caller may keep its connection', async ({ expect }) => {
    const app = await scripted(ok());
    const caller = await world.raw('GET', app.at('/api'), { Connection: 'keep-alive' }, '', '1.0');
    await until(() => caller.received.endsWith('ok'));
    caller.write(head('GET', app.at('/api'), world.tokens.owner, {}, '1.0'));
    await caller.ended;
    expect(caller.received.match(/Connection: \S+/g)).toEqual([
      'Connection: keep-alive',
      'Connection: close',
    ]);
  });

  test('pipelined requests keep their own bodies', async ({ expect }) => {
    const app = await world.add();
    const post = (headers, token = world.tokens.owner) => head('POST', app.at('/api'), token, headers);
    const caller = await openRaw(world.gateway.port);
    caller.write(
      `${post({ 'Content-Length': 3 })}abc${post({ 'Content-Length': 4 }, '')}nope` +
        `${post({ 'Transfer-Encoding': 'chunked' })}2\r\nab\r\n0\r\nX-Late: 1\r\n\r\n` +
        `${post({ 'Content-Length': 200_000, Connection: 'close' })}${'x'.repeat(200_000)}`,
    );
    await caller.ended;
    expect(caller.received.match(/(?<="length":|"code":)\d+/g)).toEqual(['3', '401', '2', '200000']);
  });

  test('a caller who half-closes gets one that begins within a second', async ({ expect }) => {
    const app = await scripted(() => {});
    const caller = (await world.raw('GET', app.at('/api'))).end();
    const workload = await until(() => app.used[0]);
    await world.pass(999);
    workload.write(ok());
    await caller.ended;
    expect(caller.received).toMatch(/^HTTP\/1.1 200.*ok$/s);
  });

  test('a caller who half-closes and gets none is closed after 1 to 2 s', async ({ expect }) => {
    const app = await scripted(() => {});
    const caller = (await world.raw('GET', app.at('/api'))).end();
    await until(() => app.used[0]);
    await world.after(1000, caller.ended, 1000);
    expect(caller.received).toBe('');
  });
});
