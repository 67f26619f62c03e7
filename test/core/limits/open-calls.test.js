import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { RULES } from '../../support/gateway/manifests.js';
import { expectRefusal } from '../../support/gateway/refusals.js';
import { useClockedWorld } from '../../support/gateway/use-world.js';
import { head, openRaw } from '../../support/net/http.js';
import { addStreamingApp } from '../../support/net/streams.js';
import { until } from '../../support/processes.js';

const limits = { perCaller: 3, perInstance: 4, total: 6, execs: 2, execsPerCaller: 1, headSeconds: 1 };
const world = useClockedWorld({ limits }, { ...RULES, second: RULES.owner, third: RULES.owner });

let busy;
let calm;
beforeAll(async () => {
  [busy, calm] = [await world.add(), await world.add()];
});

const streams = [];
function release() {
  for (const stream of streams.splice(0)) stream.destroy();
}
afterEach(async () => {
  release();
  await expect.poll(() => world.gateway.metric('sluice_open_requests')).toBe(0);
});

/** Opens a stream for each user. */
async function hold(app, ...users) {
  for (const user of users) {
    streams.push(await world.open(app.at('/log'), { token: world.tokens[user] }));
    expect(streams.at(-1).statusCode).toBe(200);
  }
}
const call = (app, user) => world.send(app.at('/api'), { token: world.tokens[user] });

function expectLimit(answer, code, cause) {
  expectRefusal(answer, code, 'limit', cause);
  expect(answer.headers['retry-after']).toBe('1');
}

test('a caller at its limit is refused, and the others are still served', async () => {
  await hold(busy, 'owner', 'owner', 'owner');
  expectLimit(await call(calm, 'owner'), 429, /3 open requests for one caller/);
  expect((await call(busy, 'second')).status).toBe(200);
});

test('an instance at its limit is refused, and the others are still served', async () => {
  await hold(busy, 'owner', 'owner', 'owner', 'second');
  expectLimit(await call(busy, 'second'), 429, /4 open requests for one instance/);
  expect((await call(calm, 'second')).status).toBe(200);
});

describe('the gateway at its limit', () => {
  beforeEach(async () => {
    await hold(busy, 'owner', 'owner', 'owner', 'second');
    await hold(calm, 'second', 'third');
  });

  test('answers 503', async () => {
    expectLimit(await call(calm, 'third'), 503, /6 open requests/);
  });

  test('serves again once calls end', async () => {
    await call(calm, 'third');
    release();
    await expect.poll(async () => (await call(busy, 'owner')).status).toBe(200);
  });
});

test.each([
  ['for a caller', 'owner', 429, /for one caller/],
  ['in all', 'third', 503, /2 exec calls/],
])('exec calls are limited %s', async (_name, user, code, cause) => {
  const app = await world.add();
  const waiting = [];
  app.workload.handle = (_request, response) => waiting.push(response);
  const body = { action: 'poll', sessionID: 'a'.repeat(32) };
  const exec = (user) =>
    world.send(app.at('/components/main/exec'), { method: 'POST', body, token: world.tokens[user] });
  const held = [exec('owner'), exec('second')];
  await expect.poll(() => waiting.length).toBe(2);
  expectLimit(await exec(user), code, cause);
  for (const response of waiting) response.end('{"state": "running"}');
  expect((await Promise.all(held)).map(({ status }) => status)).toEqual([200, 200]);
});

test.each([
  ['a body', (app, token) => head('POST', app.at('/proxy'), token, { 'Content-Length': 1e9 })],
  [
    'an upgrade',
    (app, token) => head('GET', app.at('/proxy'), token, { Connection: 'Upgrade', Upgrade: 'x' }),
  ],
])('a caller who leaves while %s is held back is noticed within a second', async (_name, build) => {
  const app = await addStreamingApp(world);
  app.workload.handle = () => {};
  app.workload.handleUpgrade = (_request, socket) =>
    socket.write('HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: x\r\n\r\n');
  const socket = await openRaw(world.gateway.port);
  socket.write(build(app, world.tokens.owner));
  await until(() => app.workload.requests.length);
  const block = Buffer.alloc(1 << 20);
  const takesMore = () =>
    Promise.race([new Promise((sent) => socket.write(block, () => sent(true))), sleep(200)]);
  while (await takesMore());
  await world.pass(limits.headSeconds * 1000 + 1000);
  expect(await world.gateway.metric('sluice_open_requests')).toBe(1);
  socket.resetAndDestroy();
  await world.pass(1000);
  await expect.poll(() => world.gateway.metric('sluice_open_requests')).toBe(0);
});
