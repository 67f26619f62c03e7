import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startFilesWorld } from '../support/files-world.js';
import { follow, head, openRaw } from '../support/http.js';
import { controlToken } from '../support/manifests.js';
import { expectRefusal } from '../support/source-suite.js';
import { checksum } from '../support/workload.js';

let world;
beforeAll(async () => {
  world = await startFilesWorld({ timeoutSeconds: 1.5, limits: { headSeconds: 1 } });
});
afterAll(() => world.stop());

async function raw(method, path, headers, body = '', version = '1.1') {
  const socket = await openRaw(world.gateway.port);
  socket.write(head(method, path, world.tokens.owner, headers, version) + body);
  return socket;
}

describe('headers and paths', () => {
  test('drops what a caller could forge, and adds the gateway’s own', async () => {
    const app = await world.add();
    const forged = [
      'X-Sandbox-Control-Token X_Sandbox_Control_Token Impersonate-User X-Remote-User X-Faros-Tenant Sluice-Passive',
      'Audit-ID Proxy-Authorization Forwarded X-Forwarded-For X-Forwarded-Port X-Request-Id Keep-Alive TE X-One-Hop',
      'X-HTTP-Method-Override X-Original-URL X-Rewrite-URL',
    ].flatMap((names) => names.split(' '));
    const headers = Object.fromEntries(forged.map((name) => [name, 'forged']));
    const Connection = 'X-One-Hop, X-Sandbox-Control-Token, X-Forwarded-For';
    const answer = await world.send(app.at('/api/x'), { headers: { ...headers, Connection, Cookie: 'a=1' } });
    expect(answer.json.headers).toEqual({
      host: `127.0.0.1:${app.workload.port}`,
      connection: 'keep-alive',
      cookie: 'a=1',
      'x-forwarded-for': '127.0.0.1',
      'x-forwarded-host': `127.0.0.1:${world.gateway.port}`,
      'x-forwarded-proto': 'http',
      'x-forwarded-prefix': app.at('/api'),
      'x-request-id': answer.headers['x-request-id'],
      'x-sandbox-control-token': controlToken(app.name),
    });
  });

  test('keeps repeated response headers, and lets no workload pass for the gateway', async () => {
    const app = await world.add();
    app.workload.handle = (_request, response) => {
      const own = { 'Sluice-Error': 'authorize', 'X-Request-Id': 'mine', Connection: 'X-Hop', 'X-Hop': '1' };
      response
        .writeHead(403, { 'Set-Cookie': ['a=1', 'b=2'], 'Content-Encoding': 'gzip', ...own })
        .end('not gzip');
    };
    const { headers, text } = await world.send(app.at('/api'));
    expect([headers['set-cookie'], text]).toEqual([['a=1', 'b=2'], 'not gzip']);
    expect([headers['sluice-error'], headers['x-hop']]).toEqual([undefined, undefined]);
    expect(headers['x-request-id']).not.toContain('mine');
  });

  test.each([
    ['/api', '/v1'],
    ['/api/', '/v1/'],
    ['/proxy', '/'],
    ['/proxy/', '/'],
    ['/api//a%2Fb/%zz/...;x/%25?', '/v1//a%2Fb/%zz/...;x/%25?'],
    ['/api?component=x&q=../%2e+', '/v1?component=x&q=../%2e+'],
  ])('%s reaches %s', async (rest, upstream) => {
    const app = await world.add();
    expect((await world.send(app.at(rest))).json.url).toBe(upstream);
  });

  test.each(['/api', '/log'])('%s keeps the bytes of a header', async (verb) => {
    const app = await world.add();
    const answer =
      'HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Disposition: inline; filename="報告é"\r\n\r\nx';
    app.workload.handle = ({ socket }) => socket.end(answer);
    const { headers } = await world.send(app.at(verb));
    expect(Buffer.from(headers['content-disposition'], 'latin1').toString()).toBe('inline; filename="報告é"');
  });

  test('relays HEAD, and a 304 that states a length', async () => {
    const app = await world.add();
    for (const [method, status] of [
      ['HEAD', 200],
      ['GET', 304],
    ]) {
      app.workload.handle = (_request, response) =>
        response.writeHead(status, { 'Content-Length': 10 }).end();
      expect(await world.send(app.at('/proxy'), { method })).toMatchObject({
        status,
        headers: { 'content-length': '10' },
      });
    }
  });
});

describe('bodies', () => {
  test('asks for the body only once the request is allowed', async () => {
    const app = await world.add();
    const headers = { Expect: '100-continue', 'Content-Length': 5 };
    const refused = await raw('PUT', app.at('/api'), headers);
    await expect.poll(() => refused.received).toMatch(/^HTTP\/1.1 405/);
    const allowed = await raw('POST', app.at('/api'), headers);
    await expect.poll(() => allowed.received).toBe('HTTP/1.1 100 Continue\r\n\r\n');
    allowed.write('hello');
    await expect.poll(() => allowed.received).toContain(checksum('hello'));
  });

  test('serves an h2c offer as plain HTTP, body included', async () => {
    const app = await world.add();
    const headers = { Connection: 'Upgrade, HTTP2-Settings', Upgrade: 'h2c', 'HTTP2-Settings': 'AAMAAABk' };
    const { json } = await world.send(app.at('/api'), { method: 'POST', body: 'hello', headers });
    expect([json.checksum, json.headers.upgrade]).toEqual([checksum('hello'), undefined]);
  });

  test('a body whose length is named in Connection cannot become a second request', async () => {
    const app = await world.add();
    const body = head('POST', '/sync', '');
    const socket = await raw(
      'GET',
      app.at('/api'),
      { Connection: 'Content-Length', 'Content-Length': body.length },
      body,
    );
    await expect.poll(() => socket.received).toContain(checksum(body));
    expect(app.workload.requests.map(({ url, headers }) => [url, headers.connection])).toEqual([
      ['/v1', 'close'],
    ]);
  });

  test('a caller who does not read holds the workload back', async () => {
    const app = await world.add();
    const chunk = Buffer.alloc(1 << 20);
    let sent = 0;
    app.workload.handle = async (_request, response) => {
      for (; sent < 200; sent++) if (!response.write(chunk)) await once(response, 'drain');
      response.end();
    };
    const response = await world.open(app.at('/log'));
    await sleep(500);
    expect(sent).toBeLessThan(50);
    let received = 0;
    for await (const { length } of response) received += length;
    expect(received).toBe(200 << 20);
  });

  test.each([
    ['stalls', { 'Content-Length': 10 }, 'half'],
    [
      'is malformed, after an h2c offer',
      { Connection: 'Upgrade', Upgrade: 'h2c', 'Transfer-Encoding': 'chunked' },
      'zz\r\n',
    ],
  ])('a body that %s is refused', async (_name, headers, body) => {
    const app = await world.add();
    const socket = await raw('POST', app.at('/proxy'), headers, body);
    await expect.poll(() => socket.received).toMatch(/^HTTP\/1.1 40[08]/);
    socket.destroy();
  });

  test('a workload that does not read holds the caller back', async () => {
    const app = await world.add();
    app.workload.handle = () => {};
    const socket = await raw('POST', app.at('/proxy'), { 'Content-Length': 200 << 20 });
    const chunk = Buffer.alloc(1 << 20);
    let flushed = 0;
    const pump = () => socket.write(chunk, (error) => !error && ++flushed < 200 && pump());
    pump();
    await sleep(500);
    expect(flushed).toBeLessThan(50);
    socket.resetAndDestroy();
  });
});

describe('endings', () => {
  test('an ordinary verb has a deadline, and a stream has none', async () => {
    const app = await world.add();
    app.workload.handle = (request, response) => request.url === '/logs' && response.flushHeaders();
    const log = follow(await world.open(app.at('/log')));
    expectRefusal(await world.send(app.at('/api')), 504, 'relay', /1.5 s/);
    await expect.poll(() => app.workload.sockets.size).toBe(1);
    expect(await Promise.race([log.ending, sleep(200, 'open')])).toBe('open');
    log.stop();
  });

  test.each([
    ['chunked', 'Transfer-Encoding: chunked\r\n\r\n4\r\npart\r\n', 'end'],
    ['with a length', 'Content-Length: 100\r\n\r\npart', 'end'],
    ['ended by a reset', 'Connection: close\r\n\r\npart', 'resetAndDestroy'],
  ])('a cut answer never looks complete: %s', async (_name, rest, ending) => {
    const app = await world.add();
    app.workload.handle = ({ socket }) => socket.write(`HTTP/1.1 200 OK\r\n${rest}`);
    const answer = follow(await world.open(app.at('/log')));
    await expect.poll(() => answer.text).toBe('part');
    app.workload.requests[0].socket[ending]();
    expect(await answer.ending).toBe('cut');
  });

  test('on HTTP/1.0, a cut answer ends in a reset', async () => {
    const app = await world.add();
    const socket = await raw('GET', app.at('/log'), {}, '', '1.0');
    await expect.poll(() => socket.received).toContain('first line');
    app.workload.log.destroy();
    expect((await once(socket, 'error'))[0].code).toBe('ECONNRESET');
  });

  test.each([
    'SSH-2.0\r\n',
    'HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n',
    'HTTP/1.1 200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n',
    'HTTP/1.1 101 Unasked\r\nConnection: Upgrade\r\nUpgrade: x\r\n\r\n',
  ])('the answer %j is a 502', async (answer) => {
    const app = await world.add();
    app.workload.handle = ({ socket }) => socket.end(answer);
    expectRefusal(await world.send(app.at('/api')), 502, 'relay', /no valid answer/);
  });
});

describe('retries', () => {
  test('an endpoint that is no address is passed over', async () => {
    const dead = await world.workload();
    await dead.stop();
    const app = await world.add({
      backends: [dead, { host: '127.0.0.1', port: 70_000 }, { host: '127.0.0.256', port: 1 }],
    });
    expectRefusal(await world.send(app.at('/api')), 502, 'relay', /no connection/);
  });

  test('endpoints take turns, and a failed connect moves on with its body whole', async () => {
    const backends = [await world.workload({ name: 'a' }), await world.workload({ name: 'b' })];
    const app = await world.add({ backends });
    const body = randomBytes(100_000);
    const post = async () => (await world.send(app.at('/api'), { method: 'POST', body })).json;
    const names = [];
    for (let turn = 0; turn < 8; turn++) names.push((await post()).name);
    expect(new Set(names)).toEqual(new Set(['a', 'b']));
    await backends[0].stop();
    await sleep(50);
    for (let turn = 0; turn < 4; turn++)
      expect(await post()).toMatchObject({ name: 'b', checksum: checksum(body) });
  });

  test.each([
    ['GET', 200, 3],
    ['POST', 502, 2],
  ])('a %s on a reused connection that dies gives %i', async (method, status, arrivals) => {
    const app = await world.add();
    app.workload.handle = ({ socket }, response) => {
      if (socket.used) socket.destroy();
      else response.end();
      socket.used = true;
    };
    await world.send(app.at('/api'));
    expect((await world.send(app.at('/api'), { method })).status).toBe(status);
    expect(app.workload.requests).toHaveLength(arrivals);
  });

  test('a GET on a new connection that dies is not repeated', async () => {
    const app = await world.add();
    app.workload.handle = ({ socket }) => socket.destroy();
    expect((await world.send(app.at('/api'))).status).toBe(502);
    expect(app.workload.requests).toHaveLength(1);
  });
});

describe('upgrades', () => {
  const spdy = { Connection: 'Upgrade', Upgrade: 'SPDY/3.1' };

  test('any protocol is spliced, with the bytes that came early on either side', async () => {
    const app = await world.add();
    app.workload.handleUpgrade = (_request, socket) => {
      socket.write('HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n\r\nhello ');
      socket.pipe(socket);
    };
    const socket = await raw('POST', app.at('/proxy'), spdy, 'early');
    await expect
      .poll(() => socket.received)
      .toMatch(/^HTTP\/1.1 101.*SPDY\/3.1.*X-Request-Id.*\r\n\r\nhello early$/s);
    socket.end(' last');
    await socket.ended;
    expect(socket.received).toMatch(/early last$/);
  });

  test('any other answer is relayed and the connection closed, with nothing smuggled', async () => {
    const app = await world.add();
    let smuggled = '';
    const page = 'n'.repeat(3_000_000);
    app.workload.handleUpgrade = (_request, socket, early) => {
      smuggled += early;
      socket.on('data', (chunk) => (smuggled += chunk));
      socket.write(`HTTP/1.1 403 No\r\nContent-Length: ${page.length}\r\n\r\n${page}`);
    };
    const socket = await raw('GET', app.at('/proxy'), spdy, head('POST', '/sync', ''));
    await socket.ended;
    expect(socket.received.startsWith('HTTP/1.1 403') && socket.received.endsWith(`\r\n\r\n${page}`)).toBe(
      true,
    );
    expect(smuggled).toBe('');
  });

  test('a caller who leaves before the 101 frees the workload’s connection', async () => {
    const app = await world.add();
    app.workload.handleUpgrade = (_request, socket) => socket.resume().on('end', () => socket.end());
    for (const early of ['', 'early']) {
      const socket = await raw('GET', app.at('/proxy'), spdy);
      await expect.poll(() => app.workload.sockets.size).toBe(1);
      socket.end(early);
      await expect.poll(() => app.workload.sockets.size).toBe(0);
    }
  });
});
