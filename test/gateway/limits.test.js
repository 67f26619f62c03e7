import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { startFilesWorld } from '../support/files-world.js';
import { head, openRaw } from '../support/http.js';
import { RULES } from '../support/manifests.js';
import { expectRefusal } from '../support/source-suite.js';
import { addStreamingApp } from '../support/streams.js';

let world;
beforeAll(async () => {
  const limits = { perCaller: 3, perInstance: 4, total: 6, execs: 2, execsPerCaller: 1, headSeconds: 1 };
  world = await startFilesWorld({ limits }, { ...RULES, second: RULES.owner, third: RULES.owner });
});
afterAll(() => world.stop());
afterEach(() => expect.poll(() => world.gateway.metric('sluice_open_requests')).toBe(0));

function expectLimit(answer, code, cause) {
  expectRefusal(answer, code, 'limit', cause);
  expect(answer.headers['retry-after']).toBe('1');
}

test('a caller, an instance and the gateway each have a limit, and the others are still served', async () => {
  const [busy, calm] = [await world.add(), await world.add()];
  const { owner, second, third } = world.tokens;
  const streams = [];
  const hold = async (app, ...tokens) => {
    for (const token of tokens) streams.push(await world.open(app.at('/log'), { token }));
  };
  await hold(busy, owner, owner, owner);
  expectLimit(await world.send(calm.at('/api')), 429, /3 open requests for one caller/);
  await hold(busy, second);
  expectLimit(await world.send(busy.at('/api'), { token: second }), 429, /4 open requests for one instance/);
  await hold(calm, second, third);
  expect(streams.map(({ statusCode }) => statusCode)).toEqual(Array(6).fill(200));
  expectLimit(await world.send(calm.at('/api'), { token: third }), 503, /6 open requests/);
  for (const stream of streams) stream.destroy();
  await expect.poll(async () => (await world.send(busy.at('/api'))).status).toBe(200);
});

test('exec calls are limited for a caller and in all', async () => {
  const app = await world.add();
  const waiting = [];
  app.workload.handle = (_request, response) => waiting.push(response);
  const body = { action: 'poll', sessionID: 'a'.repeat(32) };
  const exec = (user) =>
    world.send(app.at('/components/main/exec'), { method: 'POST', body, token: world.tokens[user] });
  const held = [exec('owner'), exec('second')];
  await expect.poll(() => waiting.length).toBe(2);
  expectLimit(await exec('owner'), 429, /for one caller/);
  expectLimit(await exec('third'), 503, /2 exec calls/);
  for (const response of waiting) response.end('{"state": "running"}');
  expect((await Promise.all(held)).map(({ status }) => status)).toEqual([200, 200]);
});

test.each([
  ['not HTTP', () => '\x16\x03\x01\x02\x00hello\r\n\r\n', 400],
  ['an oversized head', (send) => send({ 'X-Big': 'x'.repeat(20_000) }), 431],
  [
    'two framings',
    (send) => `${send({ 'Content-Length': 5, 'Transfer-Encoding': 'chunked' })}0\r\n\r\n`,
    400,
  ],
  ['two lengths', (send) => `${send({ 'Content-Length': 1, 'content-length': 2 })}ab`, 400],
  [
    'another coding',
    (send) => `${send({ 'Transfer-Encoding': 'gzip, chunked', Connection: 'close' })}0\r\n\r\n`,
    400,
  ],
  ['a space before a colon', (send) => send({ 'Content-Length ': 0 }), 400],
  ['a folded header', (send) => send({ 'X-A': 'a\r\n b' }), 400],
  [
    'an upgrade with a body',
    (send) => `${send({ Connection: 'Upgrade', Upgrade: 'x', 'Content-Length': 1 })}a`,
    400,
  ],
  ['an unknown expectation', (send) => send({ Expect: 'more', Connection: 'close' }), 417],
  ['CONNECT', () => 'CONNECT 127.0.0.1:1 HTTP/1.1\r\nHost: a\r\n\r\n', 404],
  ['half a head', (send) => send({}).slice(0, -2), 408],
  ['silence', () => '', 408],
])('%s gets a Status and a close', async (_name, build, code) => {
  const app = await world.add();
  const socket = await openRaw(world.gateway.port);
  socket.write(
    build((headers) => head('POST', app.at('/proxy'), world.tokens.owner, headers)),
    'latin1',
  );
  await socket.ended;
  expect(socket.received).toMatch(new RegExp(`^HTTP/1.1 ${code}.*Sluice-Error: parse.*"kind":"Status"`, 's'));
  expect(app.workload.requests).toEqual([]);
});

test('pipelined requests are answered in order, and a caller who leaves behind them leaks nothing', async () => {
  const app = await world.add();
  const get = (rest) => head('GET', app.at(rest), world.tokens.owner);
  const socket = await openRaw(world.gateway.port);
  socket.write(['/api/1', '/nope', '/api/3', '/api/4', '/log', '/log', '/log'].map(get).join(''));
  await expect.poll(() => socket.received).toMatch(/v1\/1.*NotFound.*v1\/3.*v1\/4.*first line/s);
  socket.destroy();

  const greedy = await openRaw(world.gateway.port);
  greedy.write(get('/log').repeat(100));
  await greedy.ended;
});

test.each([
  ['a body', (app, token) => head('POST', app.at('/proxy'), token, { 'Content-Length': 1e9 })],
  [
    'an upgrade',
    (app, token) => head('GET', app.at('/proxy'), token, { Connection: 'Upgrade', Upgrade: 'x' }),
  ],
])('a caller who leaves while %s is held back is noticed', async (_name, build) => {
  const app = await addStreamingApp(world);
  app.workload.handle = () => {};
  app.workload.handleUpgrade = (_request, socket) =>
    socket.write('HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: x\r\n\r\n');
  const socket = await openRaw(world.gateway.port);
  socket.write(build(app, world.tokens.owner));
  await sleep(200);
  socket.write(Buffer.alloc(50 << 20));
  await sleep(1500);
  expect(await world.gateway.metric('sluice_open_requests')).toBe(1);
  socket.resetAndDestroy();
});
