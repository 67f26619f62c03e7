import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { Agent, request } from 'node:http';
import { createServer } from 'node:net';
import { networkInterfaces } from 'node:os';
import { afterEach, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { WebSocketServer } from 'ws';
import { expectCommandError } from '../support/gateway/refusals.js';
import { useFilesWorld } from '../support/gateway/use-world.js';
import { checksum } from '../support/gateway/workload.js';
import { startLocalProxy } from '../support/local-proxy.js';
import { follow, head, open, openRaw, send, sendThenRead } from '../support/net/http.js';
import { freePort, until } from '../support/processes.js';

const world = useFilesWorld();
let app;
let workload;
let proxy;
let handlers;
beforeAll(async () => {
  app = await world.add();
  ({ workload } = app);
  handlers = { handle: workload.handle, handleUpgrade: workload.handleUpgrade };
  proxy = await startLocalProxy(world, [app.name]);
});
afterEach(() => void Object.assign(workload, handlers, { requests: [] }));

const HANDSHAKE = {
  Connection: 'Upgrade',
  Upgrade: 'websocket',
  'Sec-WebSocket-Version': 13,
  'Sec-WebSocket-Key': 'c2l4dGVlbiBieXRlIGtleQ==',
};
const headOf = (method, path, headers) => head(method, path, undefined, { ...proxy.own, ...headers });
const hasIPv6 = Object.values(networkInterfaces()).some((all) =>
  all.some(({ address }) => address === '::1'),
);

describe('a request', () => {
  test.each(['/', '/a%2Fb/?b=%20&flag&a=/?', '//twice//', '/..a/[...slug]/{x}\\y', '/%ff%zz?%', '/a?'])(
    'for %s arrives as it was written',
    async (target) => {
      expect((await proxy.send(target)).json.url).toBe(target);
    },
  );

  test.each(['text/plain', 'application/json', 'not a type'])('keeps a large body of %s', async (type) => {
    const body = randomBytes(3 << 20);
    const { json } = await proxy.send('/', { method: 'POST', body, headers: { 'Content-Type': type } });
    expect([json.checksum, json.headers['content-type']]).toEqual([checksum(body), type]);
  });

  test('keeps the body of a GET', async () => {
    expect((await proxy.send('/', { body: 'abc', headers: { 'Content-Length': 3 } })).json.length).toBe(3);
  });

  test('has its body passed on before that ends', async () => {
    let received = '';
    workload.handle = (request) => request.on('data', (chunk) => (received += chunk));
    const upload = request(proxy.url, { method: 'POST', headers: { 'Content-Type': 'text/plain' } });
    upload.on('error', () => {}).write('first');
    await expect.poll(() => received).toBe('first');
    upload.destroy();
  });

  test('may expect a 100', async () => {
    const options = { method: 'POST', body: 'abc', headers: { Expect: '100-continue' } };
    expect((await proxy.send('/', options)).json.length).toBe(3);
  });

  test('that offers h2c is served as HTTP/1.1, each time on one connection', async () => {
    const agent = new Agent({ keepAlive: true });
    const headers = { Connection: 'Upgrade, HTTP2-Settings', Upgrade: 'h2c', 'HTTP2-Settings': '' };
    for (let count = 0; count < 15; count++)
      expect((await proxy.send('/', { agent, method: 'POST', body: 'abc', headers })).json.length).toBe(3);
    expect(proxy.stderr).toBe('');
  });

  test('with a method that the verb lacks gets the refusal of the gateway', async () => {
    const { status, headers } = await proxy.send('/', { method: 'PROPFIND' });
    expect([status, headers['sluice-error']]).toEqual([405, 'method']);
  });

  test('ends at the app when its caller leaves before the answer', async () => {
    workload.handle = () => {};
    const socket = await openRaw(proxy.port);
    socket.write(headOf('GET', '/'));
    const seen = await until(() => workload.requests[0]);
    socket.destroy();
    await expect.poll(() => seen.socket.destroyed).toBe(true);
  });

  test("for a link that has the verb's own address reaches the app's path", async () => {
    const prefix = (await proxy.send('/')).json.headers['x-forwarded-prefix'];
    expect((await proxy.send(`${prefix}/cart`)).json.url).toBe('/cart');
  });
});

describe('an answer', () => {
  test.each([401, 403, 503])('of %i comes from one request', async (code) => {
    workload.handle = (_request, response) => response.writeHead(code).end('no');
    const { status, text } = await proxy.send('/');
    expect([status, text, workload.requests.length]).toEqual([code, 'no', 1]);
  });

  test('has its head passed on before any body', async () => {
    workload.handle = (_request, response) => response.flushHeaders();
    expect((await open(proxy.url, '/')).destroy().statusCode).toBe(200);
  });

  test('ends at the app when its caller leaves', async () => {
    (await open(proxy.url, '/logs')).destroy();
    await expect.poll(() => workload.log.destroyed).toBe(true);
  });

  test('that the app cuts is cut', async () => {
    const log = follow(await open(proxy.url, '/logs'));
    workload.log.destroy();
    expect(await log.ending).toBe('cut');
  });

  test.each([204, 304])('of %i has no body', async (code) => {
    workload.handle = (_request, response) => response.writeHead(code).end();
    expect(await proxy.send('/')).toMatchObject({ status: code, text: '' });
  });

  test('to a HEAD keeps its length', async () => {
    workload.handle = (_request, response) => response.writeHead(200, { 'Content-Length': 7 }).end();
    expect((await proxy.send('/', { method: 'HEAD' })).headers['content-length']).toBe('7');
  });

  test('keeps the bytes of a header that is not ASCII', async () => {
    const value = Buffer.from('attachment; filename="résumé €.txt"').toString('latin1');
    const answer = `HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Disposition: ${value}\r\n\r\nx`;
    workload.handle = ({ socket }) => socket.end(answer, 'latin1');
    const socket = await openRaw(proxy.port);
    socket.write(headOf('GET', '/', { Connection: 'close' }));
    await socket.ended;
    expect(socket.received).toContain(value);
  });

  test('reaches a caller that is still sending', async () => {
    workload.handle = (_request, response) => response.writeHead(413).end();
    const socket = await openRaw(proxy.port);
    expect(await sendThenRead(socket, (length) => headOf('POST', '/', length))).toMatch(/^HTTP\/1.1 413/);
  });

  test('with a status that HTTP lacks is a 502', async () => {
    workload.handle = (_request, response) => response.writeHead(999).end('odd');
    expect((await proxy.send('/')).status).toBe(502);
  });
});

describe('a Location', () => {
  const redirectTo = (location) => {
    workload.handle = (request, response) => response.writeHead(302, { Location: location(request) }).end();
  };

  test.each([
    ['a path', () => '/login?next=%2F#top', '/login?next=%2F#top'],
    ['a relative path', () => '../c', '/c'],
    ["the app's Host", ({ headers }) => `http://${headers.host}/login`, '/login'],
    ['X-Forwarded-Host', ({ headers }) => `http://${headers['x-forwarded-host']}/login`, '/login'],
    ['X-Forwarded-Prefix', ({ headers }) => `${headers['x-forwarded-prefix']}/login`, '/login'],
    ['a path that starts with two slashes', ({ headers }) => `http://${headers.host}//x.test`, '//x.test'],
  ])('from %s leads to the local root', async (_name, location, path) => {
    redirectTo(location);
    const { headers } = await proxy.send('/a/b', { headers: proxy.own });
    expect(headers.location).toBe(proxy.origin + path);
  });

  test('of another site is left alone', async () => {
    redirectTo(() => 'https://login.example.com/?component=x');
    expect((await proxy.send('/')).headers.location).toBe('https://login.example.com/?component=x');
  });

  test("of a component's verb names no component", async () => {
    const component = await startLocalProxy(world, [app.name, '--verb', 'process']);
    redirectTo(() => '/status/more?a=1');
    expect((await component.send('/')).headers.location).toBe(`${component.url}/more?a=1`);
  });
});

describe('a WebSocket', () => {
  function accept(options, onOpen = () => {}) {
    const server = new WebSocketServer({ noServer: true, ...options });
    workload.handleUpgrade = (...upgrade) => server.handleUpgrade(...upgrade, onOpen);
  }

  test('carries text and bytes', async () => {
    const socket = await proxy.openWebSocket('/live?room=1');
    const sent = ['text', randomBytes(1000)];
    for (const message of sent) socket.send(message);
    await expect.poll(() => socket.messages).toEqual(sent);
    socket.close();
  });

  test('has the subprotocol that the app chose', async () => {
    accept({ handleProtocols: () => 'second' });
    expect((await proxy.openWebSocket('/', { protocols: ['first', 'second'] })).protocol).toBe('second');
  });

  test("gets the app's first message and its close code", async () => {
    accept({}, (peer) => {
      peer.send('hello');
      peer.close(4321, 'done');
    });
    const socket = await proxy.openWebSocket('/');
    expect([await socket.closed, socket.messages]).toEqual([{ code: 4321, reason: 'done' }, ['hello']]);
  });

  test('that the app cuts is cut', async () => {
    const socket = await proxy.openWebSocket('/');
    workload.requests[0].socket.resetAndDestroy();
    expect((await socket.closed).code).toBe(1006);
  });

  test('that the app refuses gets the whole refusal', async () => {
    const text = 'no'.repeat(1 << 20);
    workload.handleUpgrade = (_request, socket) =>
      socket.end(`HTTP/1.1 409 Conflict\r\nContent-Length: ${text.length}\r\n\r\n${text}`);
    const refusal = await proxy.openWebSocket('/').catch((error) => error);
    expect([refusal.status, refusal.text.length]).toEqual([409, text.length]);
  });

  test('ends at the app when its caller leaves during the handshake', async () => {
    workload.handleUpgrade = (_request, socket) => socket.resume();
    const socket = await openRaw(proxy.port);
    socket.write(headOf('GET', '/', HANDSHAKE));
    const seen = await until(() => workload.requests[0]);
    socket.destroy();
    await expect.poll(() => seen.socket.readable).toBe(false);
  });

  test('that is refused passes on nothing that was sent behind it', async () => {
    workload.handleUpgrade = (_request, socket) => socket.end('HTTP/1.1 404 No\r\nContent-Length: 0\r\n\r\n');
    const socket = await openRaw(proxy.port);
    socket.write(headOf('GET', '/first', HANDSHAKE) + head('GET', app.at('/api'), world.tokens.owner));
    await socket.ended;
    expect(workload.requests.map(({ url }) => url)).toEqual(['/first']);
  });

  test('makes the app wait for a caller that does not read', async () => {
    const opened = new Promise((resolve) => accept({}, resolve));
    const socket = await proxy.openWebSocket('/');
    socket.pause();
    const peer = await opened;
    const megabyte = Buffer.alloc(1 << 20);
    for (let count = 0; count < 100; count++) peer.send(megabyte);
    // Each of these gives the proxy turns in which to read on.
    for (let count = 0; count < 200; count++) await proxy.send('/');
    expect(peer.bufferedAmount).toBeGreaterThan(40 << 20);
    peer.terminate();
    socket.terminate();
  });
});

describe('the command', () => {
  test('takes -c and --verb', async () => {
    const component = await startLocalProxy(world, [app.name, '-c', 'main', '--verb', 'process']);
    expect((await component.send('/more?a=1')).json.url).toBe('/status/more?a=1');
  });

  test('keeps to the replica of --replica', async () => {
    const { name, at } = await world.add({
      backends: [await world.workload({ name: 'one' }), await world.workload({ name: 'two' })],
    });
    const { replicas } = (await world.send(at())).json;
    const second = await startLocalProxy(world, [name, '--replica', replicas[1]]);
    const answers = [await second.send('/'), await second.send('/')];
    expect(answers.map(({ json }) => json.name)).toEqual(['two', 'two']);
  });

  test.skipIf(!hasIPv6)('listens on ::1 too', async () => {
    expect((await send(`http://[::1]:${proxy.port}`, '/')).status).toBe(200);
  });

  test('exits with 0 at Ctrl-C, though a WebSocket is open', async () => {
    const other = await startLocalProxy(world, [app.name]);
    await other.openWebSocket('/');
    expect([await other.stop(), other.stderr]).toEqual([0, '']);
  });

  test.for(['127.0.0.1', '::1'])('does not start if its port is taken on %s', async (host, { skip }) => {
    skip(host === '::1' && !hasIPv6);
    const port = await freePort();
    const holder = createServer().listen(port, host);
    onTestFinished(() => holder.close());
    await once(holder, 'listening');
    expectCommandError(await world.sluice('proxy', app.name, '--port', `${port}`), /--port: cannot listen/);
  });

  test.each([
    ['portforward', /not an HTTP verb/],
    ['exec', /not an HTTP verb/],
    ['nothing', /does not offer "nothing"/],
  ])('refuses the verb %s', async (verb, cause) => {
    expectCommandError(await world.sluice('proxy', app.name, '--verb', verb, '--port', '0'), cause);
  });

  test('answers 502 while the gateway is down, and prints why', async () => {
    const gateway = await world.addGateway();
    const other = await startLocalProxy(world, [app.name], world.env({ SLUICE_SERVER: gateway.url }));
    await gateway.stop();
    expect((await other.send('/', { method: 'POST', body: 'abc' })).status).toBe(502);
    await expect(other.openWebSocket('/')).rejects.toMatchObject({ status: 502 });
    await other.waitFor(/^error: the connection to .* failed/);
  });
});
