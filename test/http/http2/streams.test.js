// Callers who write their frames themselves.
import { once } from 'node:events';
import { constants } from 'node:http2';
import { connect as connectTls } from 'node:tls';
import { beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { SHOWING_FREED_MEMORY } from '../../support/gateway/gateway.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { certificate } from '../../support/net/certificates.js';
import { follow, head, openRaw, send } from '../../support/net/http.js';
import {
  connectHttp2,
  FLAG,
  FRAME,
  frame,
  headerBlock,
  openRawHttp2,
  PREFACE,
  requestFrame,
  resetFrame,
} from '../../support/net/http2.js';
import { scratch, until, write } from '../../support/processes.js';

const world = useFilesWorld();
let app;
let socket;
beforeEach(async () => {
  [app, socket] = [await world.add(), await openRawHttp2(world.gateway.port)];
  return () => socket.destroy();
});

const ask = (id, method, verb, more, flags) =>
  requestFrame(id, method, app.at(verb), world.tokens.owner, more, flags);
const sendAll = (...frames) => socket.write(Buffer.concat(frames));
const jsonOn = async (id) => JSON.parse(await until(() => socket.bodyOf(id)));
const openCalls = () => world.gateway.metric('sluice_open_requests');

describe('the preface', () => {
  test('may come a byte at a time', async () => {
    const raw = (await openRaw(world.gateway.port)).setNoDelay();
    for (const byte of Buffer.concat([PREFACE, frame(FRAME.SETTINGS, 0, 0)]))
      await new Promise((resolve) => raw.write(Buffer.of(byte), () => setTimeout(resolve, 1)));
    raw.write(ask(1, 'GET', '/api'));
    await expect.poll(() => raw.received).toContain(`"name":"${app.name}"`);
    raw.destroy();
  });

  test('is refused after a request', async () => {
    const raw = await openRaw(world.gateway.port);
    raw.write(head('GET', app.at('/status'), world.tokens.owner) + PREFACE);
    await raw.ended;
    expect(raw.received).toContain('HTTP/2 must begin the connection');
  });

  test('is refused over TLS without ALPN', async () => {
    const { cert, key } = certificate('gateway');
    const tls = { certFile: write(scratch(), 'tls.crt', cert), keyFile: write(scratch(), 'tls.key', key) };
    const { port, stop } = await world.addGateway({ listen: { port: 0, tls } });
    onTestFinished(() => stop());
    const secure = connectTls({ port, host: '127.0.0.1', rejectUnauthorized: false });
    secure.write(PREFACE);
    expect(`${(await once(secure, 'data'))[0]}`).toMatch(/^HTTP\/1.1 400/);
    secure.destroy();
  });
});

test.each([
  ['a method that is unknown', 501, () => ask(1, 'BREW', '/api')],
  ['a byte beyond ASCII in its path', 400, () => ask(1, 'GET', '/api/\xe9')],
  ['a Host that differs from :authority', 400, () => ask(1, 'GET', '/api', [['host', 'other']])],
  ['over 1,000 headers', 431, () => ask(1, 'GET', '/api', Array(1001).fill(['a', 'b']))],
  ['a dot segment', 400, () => ask(1, 'GET', '/api/../sync')],
])('a request with %s is a %i', async (_name, code, request) => {
  sendAll(request());
  expect([(await jsonOn(1)).code, app.workload.requests]).toEqual([code, []]);
});

test.each([
  ['Transfer-Encoding', [['transfer-encoding', 'chunked']]],
  [
    'Upgrade',
    [
      ['connection', 'upgrade'],
      ['upgrade', 'websocket'],
    ],
  ],
  [
    'two lengths',
    [
      ['content-length', 0],
      ['content-length', 5],
    ],
  ],
  ['a second path', [[':path', '/sync']]],
  ['a length and no body', [['content-length', 5]]],
])('a request with %s reaches no workload', async (_name, more) => {
  sendAll(ask(1, 'POST', '/api', more));
  // Node 20 resets the stream, and Node 24 ends the connection.
  await until(() => socket.framesOf('RST_STREAM')[0] ?? socket.framesOf('GOAWAY')[0]);
  await world.send(app.at('/api'));
  expect(app.workload.requests.map(({ method }) => method)).toEqual(['GET']);
});

test('a line break in a value makes no header of its own', async () => {
  sendAll(ask(1, 'GET', '/api', [['x-note', 'a\r\nx-remote-user: root']]));
  await until(() => socket.bodyOf(1) || socket.framesOf('RST_STREAM')[0]);
  expect(app.workload.requests.flatMap(({ rawHeaders }) => rawHeaders).join()).not.toContain('root');
});

describe('the workload never sees the end of a body', () => {
  test.each([
    [
      'that is longer than its length',
      [['content-length', 5]],
      frame(FRAME.DATA, FLAG.END_STREAM, 1, 'GET / HTTP/1.1\r\n\r\n'),
    ],
    ['that is shorter', [['content-length', 5]], frame(FRAME.DATA, FLAG.END_STREAM, 1)],
    ['that is reset with no error', [], resetFrame(1, constants.NGHTTP2_NO_ERROR)],
    ['that is cancelled', [], resetFrame(1)],
  ])('%s', async (_name, more, last) => {
    sendAll(ask(1, 'POST', '/api', more, 0), frame(FRAME.DATA, 0, 1, 'ha'));
    const request = await until(() => app.workload.requests[0]);
    sendAll(last);
    await until(() => request.socket.destroyed);
    expect([request.complete, app.workload.requests.length]).toEqual([false, 1]);
  });
});

test('a request that is reset as it arrives reaches no workload', async () => {
  sendAll(ask(1, 'POST', '/api'), resetFrame(1), ask(3, 'GET', '/api'));
  await jsonOn(3);
  expect(app.workload.requests.map(({ method }) => method)).toEqual(['GET']);
});

test('a call whose unread answer is reset with no error ends', async () => {
  app.workload.handle = (_request, response) => response.end(Buffer.alloc(70_000));
  sendAll(ask(1, 'GET', '/api'));
  await until(() => socket.bodyOf(1).length === 65_535);
  sendAll(resetFrame(1, constants.NGHTTP2_NO_ERROR));
  await expect.poll(openCalls).toBe(0);
});

test.each([
  ['leaves', () => socket.destroy()],
  ['half-closes', () => socket.end()],
  ['breaks the protocol', () => sendAll(frame(FRAME.WINDOW_UPDATE, 0, 0, [0x7f, 0xff, 0xff, 0xff]))],
])('a caller who %s has all its calls ended', async (_name, act) => {
  sendAll(ask(1, 'GET', '/log'), ask(3, 'GET', '/log'));
  await until(() => socket.bodyOf(1) && socket.bodyOf(3));
  act();
  await expect.poll(() => app.workload.sockets.size).toBe(0);
});

describe('on a connection that callers share', () => {
  let session;
  const call = (verb, options) => world.open(app.at(verb), { version: '2', session, ...options });
  beforeEach(() => {
    session = connectHttp2(world.gateway.url);
    return () => session.destroy();
  });

  test('each stream has only the rights of its own token', async () => {
    const tokens = [world.tokens.owner, world.tokens.nobody, '', world.tokens.owner];
    const answers = await Promise.all(tokens.map((token) => call('/api', { token })));
    expect(answers.map(({ statusCode }) => statusCode)).toEqual([200, 403, 401, 200]);
  });

  test('uploads that are not read hold up no other', async () => {
    const body = Buffer.alloc(20 << 20);
    const { handle } = app.workload;
    app.workload.handle = () => {};
    for (let count = 0; count < 8; count++)
      call('/proxy', { method: 'POST', body, headers: {} }).catch(() => {});
    await until(() => app.workload.requests.length === 8);
    app.workload.handle = handle;
    const options = { token: world.tokens.owner, version: '2', session, method: 'POST', body };
    expect((await send(world.gateway.url, app.at('/api'), options)).json.length).toBe(body.length);
  });

  test('an answer that is cut leaves the others', async () => {
    const kept = follow(await call('/log'));
    const { log } = app.workload;
    const cut = follow(await call('/log'));
    app.workload.log.destroy();
    await cut.ending;
    log.end();
    expect(await kept.ending).toBe('complete');
  });
});

test('many resets retire a connection, and spare the calls that it has', async () => {
  sendAll(ask(1, 'GET', '/log'));
  await until(() => socket.bodyOf(1));
  for (let id = 3; id < 1000; id += 2) sendAll(ask(id, 'GET', '/status'), resetFrame(id));
  await until(() => socket.framesOf('GOAWAY').length === 2);
  app.workload.log.end('last line');
  await socket.ended;
  expect(socket.bodyOf(1)).toBe('first line\nlast line');
});

test('frames for a stream that the gateway has reset do not end the other calls', async () => {
  app.workload.handle = ({ method }, response) =>
    response.write(method, () => method === 'POST' && response.destroy());
  sendAll(ask(1, 'GET', '/log'), ask(3, 'POST', '/proxy', [], 0));
  await until(() => socket.framesOf('RST_STREAM')[0]);
  sendAll(...Array(20_000).fill(frame(FRAME.DATA, 0, 3, 'x')), ask(5, 'GET', '/status'));
  await until(() => socket.bodyOf(5) || socket.destroyed);
  expect([socket.framesOf('GOAWAY'), await openCalls()]).toEqual([[], 1]);
});

test('the window that such frames take is given back', async () => {
  const windowOpened = () =>
    socket.framesOf('WINDOW_UPDATE').reduce((sum, { payload }) => sum + payload.readUInt32BE(), 0);
  sendAll(ask(1, 'GET', '/status'));
  await jsonOn(1);
  const before = windowOpened();
  sendAll(frame(FRAME.DATA, 0, 1, 'five!'));
  await expect.poll(windowOpened).toBe(before + 5);
});

describe('after a caller’s GOAWAY', () => {
  const goAway = frame(FRAME.GOAWAY, 0, 0, Buffer.alloc(8));

  test('requests reach no workload, and the gateway lives on', async () => {
    const gateway = await world.addGateway({}, { env: SHOWING_FREED_MEMORY });
    for (let count = 0; count < 60; count++) {
      socket = await openRawHttp2(gateway.port);
      sendAll(ask(1, 'GET', '/log'));
      await until(() => socket.bodyOf(1));
      sendAll(goAway, ...[3, 5, 7, 9].map((id) => ask(id, 'GET', '/api')));
      await until(() => socket.framesOf('GOAWAY')[0] ?? socket.destroyed);
      socket.destroy();
    }
    expect([gateway.child.signalCode, app.workload.requests.length]).toEqual([null, 60]);
  });

  test('the requests before it are answered, and the connection then ends', async () => {
    sendAll(ask(1, 'GET', '/api'), goAway);
    await socket.ended;
    expect(JSON.parse(socket.bodyOf(1)).name).toBe(app.name);
  });
});

test('a 205 has no length for the body that it loses', async () => {
  app.workload.handle = (_request, response) => response.writeHead(205, { 'Content-Length': 2 }).end('ok');
  const { status, headers } = await world.send(app.at('/api'), { version: '2' });
  expect([status, headers['content-length']]).toEqual([205, undefined]);
});

test('trailers past the limit of a head are a 431, and the body does not end', async () => {
  const trailers = frame(
    FRAME.HEADERS,
    FLAG.END_HEADERS | FLAG.END_STREAM,
    1,
    headerBlock(Array(1001).fill(['a', 'b'])),
  );
  sendAll(ask(1, 'POST', '/api', [], 0), frame(FRAME.DATA, 0, 1, 'body'));
  const request = await until(() => app.workload.requests[0]);
  sendAll(trailers);
  expect([(await jsonOn(1)).code, request.complete]).toEqual([431, false]);
});
