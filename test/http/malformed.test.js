import { once } from 'node:events';
import { afterEach, beforeAll, describe, expect, test } from 'vitest';
import { useClockedWorld } from '../support/gateway/use-world.js';
import { head, openRaw } from '../support/net/http.js';

const world = useClockedWorld({ limits: { headSeconds: 10 } });
let app;
beforeAll(async () => {
  app = await world.add();
});
afterEach(() => expect.poll(() => world.gateway.metric('sluice_open_requests')).toBe(0));

const request = (method, headers, version) =>
  head(method, app.at('/proxy'), world.tokens.owner, headers, version);
const post = (headers, body = '') => request('POST', headers) + body;
const LAST_CHUNK = '0\r\n\r\n';

function expectStatus(socket, code, cause) {
  expect(socket.received).toMatch(new RegExp(`^HTTP/1.1 ${code}.*Sluice-Error: parse.*"kind":"Status"`, 's'));
  expect(socket.received.split('\r\n\r\n')[1]).toMatch(cause);
  expect(app.workload.requests.splice(0)).toEqual([]);
}

// The cause shows which guard refused, so that no case passes on another's.
describe('a malformed or slow request gets a Status and a close', () => {
  test.each([
    ['not HTTP', () => '\x16\x03\x01\x02\x00hello\r\n\r\n', 400, /not valid HTTP/],
    ['an oversized head', () => post({ 'X-Big': 'x'.repeat(66_000) }), 431, /64 KiB/],
    [
      'two framings',
      () => post({ 'Content-Length': 5, 'Transfer-Encoding': 'chunked' }, LAST_CHUNK),
      400,
      /not valid HTTP/,
    ],
    ['two lengths', () => post({ 'Content-Length': 1, 'content-length': 2 }, 'ab'), 400, /not valid HTTP/],
    [
      'another coding',
      () => post({ 'Transfer-Encoding': 'gzip, chunked', Connection: 'close' }, LAST_CHUNK),
      501,
      /Transfer-Encoding/,
    ],
    [
      'chunks on HTTP/1.0',
      () => request('POST', { 'Transfer-Encoding': 'chunked' }, '1.0') + LAST_CHUNK,
      400,
      /Transfer-Encoding/,
    ],
    ['a space before a colon', () => post({ 'Content-Length ': 0 }), 400, /not valid HTTP/],
    ['a folded header', () => post({ 'X-A': 'a\r\n b' }), 400, /not valid HTTP/],
    [
      'no Host',
      () => post({ Connection: 'close' }).replace('Host: gateway\r\n', ''),
      400,
      /Host is required/,
    ],
    ['two Hosts', () => post({ host: 'other' }), 400, /one host/],
    ['a Host with a path', () => post({ Host: 'a/b' }), 400, /one host/],
    ['a URL with a user', () => head('GET', `http://a@b${app.at('/api')}`), 400, /host is not valid/],
    [
      'an upgrade with a body',
      () => post({ Connection: 'Upgrade', Upgrade: 'x', 'Content-Length': 1 }, 'a'),
      400,
      /cannot have a body/,
    ],
    ['an unknown expectation', () => post({ Expect: 'more', Connection: 'close' }), 417, /100-continue/],
    [
      'CONNECT to a host',
      () => head('CONNECT', `${app.workload.host}:${app.workload.port}`),
      404,
      /no such address/,
    ],
    ['CONNECT to a verb', () => request('CONNECT'), 400, /CONNECT is not served/],
  ])('%s', async (_name, build, code, cause) => {
    const socket = await openRaw(world.gateway.port);
    socket.write(build(), 'latin1');
    await socket.ended;
    expectStatus(socket, code, cause);
  });

  test.each([
    ['half a head', () => post({}).slice(0, -2)],
    ['silence', () => ''],
  ])('%s, within a second after headSeconds', async (_name, build) => {
    const socket = await openRaw(world.gateway.port);
    socket.write(build());
    await world.after(10_000, socket.ended, 1000);
    expectStatus(socket, 408, /too slowly/);
  });
});

test('requests that could not be read are counted', async () => {
  const before = await world.gateway.metric('sluice_malformed_requests_total', 'code="400"');
  await (await openRaw(world.gateway.port)).end('nonsense\r\n\r\n').ended;
  expect(await world.gateway.metric('sluice_malformed_requests_total', 'code="400"')).toBe(before + 1);
});

test('only the first of them is logged', () => {
  expect(world.gateway.logs().filter(({ msg }) => msg.includes('malformed'))).toMatchObject([
    { status: 400, address: '127.0.0.1' },
  ]);
});

test('an exec body that stalls is a 408 at headSeconds', async () => {
  const socket = await world.raw('POST', app.at('/components/main/exec'), { 'Content-Length': 10 }, '{');
  await world.after(10_000, once(socket, 'data'));
  expect(socket.received).toMatch(/^HTTP\/1.1 408/);
  socket.destroy();
});
