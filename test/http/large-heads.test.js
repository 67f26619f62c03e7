import { describe, expect, onTestFinished, test } from 'vitest';
import { sessionsIn, shellTemplate } from '../support/gateway/sessions.js';
import { useFilesWorld } from '../support/gateway/use-world.js';
import { head, openRaw } from '../support/net/http.js';
import { startTcp } from '../support/net/tcp.js';
import { until } from '../support/processes.js';

const world = useFilesWorld();
const LIMIT = 64 * 1024;
const COOKIE = `a=${'b'.repeat(60_000)}`;
const LARGE_ANSWER = `HTTP/1.1 200 OK\r\nSet-Cookie: ${COOKIE}\r\n`;
const buffered = () => world.gateway.metric('sluice_buffered_bytes');

/** An app that gives each request's head, once it is whole, to `answer`. Node's own server takes only 16 KiB. */
async function addApp(answer) {
  const backend = await startTcp(world, (socket) => {
    let text = '';
    socket.on('data', (chunk) => {
      text += chunk;
      if (text.endsWith('\r\n\r\n')) answer(socket, text);
    });
  });
  return world.add({ backends: [backend] });
}

async function call(app, headers) {
  const socket = await world.raw('GET', app.at('/proxy'), headers);
  onTestFinished(() => socket.destroy());
  return socket;
}

test.each([
  [LIMIT, 204],
  [LIMIT + 1, 431],
])('a head of %i bytes gets a %i', async (size, status) => {
  const app = await addApp((socket) => socket.end('HTTP/1.1 204 None\r\n\r\n'));
  const rest = head('GET', app.at('/proxy'), world.tokens.owner, { Cookie: '' }).length;
  const socket = await call(app, { Cookie: 'a'.repeat(size - rest) });
  await expect.poll(() => socket.received).toMatch(`HTTP/1.1 ${status}`);
});

test('large cookies pass both ways', async () => {
  const app = await addApp((socket, text) => socket.end(`${LARGE_ANSWER}\r\n${text.includes(COOKIE)}`));
  const { headers, text } = await world.send(app.at('/proxy'), {
    headers: { Cookie: COOKIE },
    maxHeaderSize: LIMIT,
  });
  expect([text, headers['set-cookie']]).toEqual(['true', [COOKIE]]);
});

test('the command line reads an answer with large cookies', async () => {
  const app = await addApp((socket) => socket.end(`${LARGE_ANSWER}\r\nhello`));
  expect(await world.sluice('call', app.name, 'proxy')).toMatchObject({ code: 0, stdout: 'hello' });
});

test('a command of 17 KB runs', async () => {
  await world.apply([shellTemplate()]);
  const app = await world.addAgent(['sleep', '100'], { template: 'shell' });
  const word = 'x'.repeat(17_000);
  const caller = await sessionsIn(world).open(app.at(`/components/main/exec?command=echo&command=${word}`));
  await caller.closed;
  expect(`${caller.heard(1)}`).toBe(`${word}\n`);
});

describe('while a call is open, its caller’s buffered bytes include', () => {
  test.each([
    ['a large request’s head', { Cookie: COOKIE }, ''],
    ['a large answer’s head', {}, `${LARGE_ANSWER}\r\n`],
    ['an answer’s head that is not whole', {}, LARGE_ANSWER],
  ])('%s', async (_name, headers, answer) => {
    const socket = await call(await addApp((workload) => workload.write(answer)), headers);
    await expect.poll(buffered).toBeGreaterThan(COOKIE.length);
    socket.resetAndDestroy();
    await expect.poll(buffered).toBe(0);
  });
});

async function begin(text) {
  const socket = await openRaw(world.gateway.port);
  onTestFinished(() => socket.destroy());
  await new Promise((resolve) => socket.write(`GET / HTTP/1.1\r\nHost: a\r\nCookie: ${text}`, resolve));
  return socket;
}

test('large heads that never end give way, oldest first, and cost no small one its connection', async () => {
  const evicted = () => world.gateway.metric('sluice_connection_limits_total', 'limit="evicted"');
  const small = await begin('a=b');
  const large = [];
  for (let count = 0; count < 128 + 10; count++) large.push(await begin(COOKIE));
  await expect.poll(evicted).toBe(10);
  await large[0].ended;
  for (const socket of [small, large.at(-1)]) {
    socket.write('\r\n\r\n');
    await until(() => socket.received.startsWith('HTTP/1.1 404'));
  }
});

test('a large head that drips is still the oldest', async () => {
  const dripping = await begin(COOKIE);
  const later = [];
  for (let count = 0; count < 127; count++) later.push(await begin(COOKIE));
  // Each call is answered only after the gateway has read what was sent before it.
  await world.send('/');
  dripping.write('b');
  await world.send('/');
  await begin(COOKIE);
  await expect.poll(() => [dripping.destroyed, later[0].destroyed]).toEqual([true, false]);
});
