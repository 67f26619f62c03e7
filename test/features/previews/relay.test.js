import { beforeAll, expect, test } from 'vitest';
import {
  makeLink,
  NAVIGATION,
  previewSettings,
  previewTemplate,
  signIn,
} from '../../support/gateway/previews.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { openRaw } from '../../support/net/http.js';
import { until } from '../../support/processes.js';

const world = useFilesWorld({ previews: previewSettings() });
const SIBLING = 'https://sibling.previews.test';
let app;
let session;
let api;

const seen = async (headers, path) => (await session.send(path, { headers })).json;
/** The headers that the browser gets when the app answers with these. */
const answered = async (headers, at = session) =>
  (await at.send('/echo', { headers: { 'Answer-With': JSON.stringify(headers) } })).headers;

beforeAll(async () => {
  await world.apply([previewTemplate('proxy, api')]);
  app = await world.add();
  const { handle } = app.workload;
  app.workload.handle = (request, response) => {
    const headers = request.headers['answer-with'];
    return headers ? response.writeHead(200, JSON.parse(headers)).end() : handle(request, response);
  };
  session = await signIn(world.gateway, await makeLink(world, { name: app.name, verb: 'proxy' }));
  api = await signIn(world.gateway, await makeLink(world, { name: app.name, verb: 'api' }));
});

test("the path is the verb's tail", async () => {
  expect((await api.send('/a%20b?component=c')).json.url).toBe('/v1/a%20b?component=c');
});

test("the verb's methods hold", async () => {
  expect((await api.send('/', { method: 'DELETE' })).status).toBe(405);
});

test.each([
  ['/%2e%2e/secret', 400],
  ['/.sluice/other', 404],
])('%s does not reach the app', async (path, status) => {
  expect((await api.send(path)).status).toBe(status);
});

test('the app gets no control token, though a token call of the same verb does', async () => {
  expect((await world.send(app.at('/proxy/'))).json.headers).toHaveProperty('x-sandbox-control-token');
  expect((await seen()).headers).not.toHaveProperty('x-sandbox-control-token');
});

test("the app gets its own cookies, and not the gateway's", async () => {
  expect((await seen({ Cookie: `a=1; ${session.cookie}; b=2` })).headers.cookie).toBe('a=1; b=2');
});

test('the app gets its Authorization', async () => {
  expect((await seen({ Authorization: 'Basic YTpi' })).headers.authorization).toBe('Basic YTpi');
});

test('the app is told its public host and scheme, and no prefix', async () => {
  const { headers } = await seen();
  expect(headers).toMatchObject({
    host: `127.0.0.1:${app.workload.port}`,
    'x-forwarded-host': new URL(session.origin).host,
    'x-forwarded-proto': 'https',
  });
  expect(headers).not.toHaveProperty('x-forwarded-prefix');
});

test.each([
  [403, 'a foreign Origin', { Origin: SIBLING }],
  [403, 'a null Origin', { Origin: 'null' }],
  [200, 'a null Origin of its own', { Origin: 'null', 'Sec-Fetch-Site': 'same-origin' }],
  [
    403,
    "a sibling's image",
    { 'Sec-Fetch-Site': 'same-site', 'Sec-Fetch-Mode': 'no-cors', 'Sec-Fetch-Dest': 'image' },
  ],
  [403, "a sibling's frame", { ...NAVIGATION, 'Sec-Fetch-Site': 'same-site', 'Sec-Fetch-Dest': 'iframe' }],
  [403, "a worker's navigation", { ...NAVIGATION, 'Sec-Fetch-Site': 'same-site', 'Sec-Fetch-Dest': 'empty' }],
  [200, "another site's link", { ...NAVIGATION, 'Sec-Fetch-Site': 'cross-site' }],
  [403, 'a prefetch', { ...NAVIGATION, 'Sec-Purpose': 'prefetch' }],
  [403, "a service worker's script", { 'Service-Worker': 'script' }],
])('%i for %s', async (status, _what, headers) => {
  expect((await session.send('/', { headers })).status).toBe(status);
});

test("another site's form is refused, even with no Origin", async () => {
  const headers = { ...NAVIGATION, 'Sec-Fetch-Site': 'same-site' };
  expect((await session.send('/', { method: 'POST', headers })).status).toBe(403);
});

test.each([[{}], [{ Origin: SIBLING }]])('a WebSocket with %j is refused', async (headers) => {
  await expect(session.openWebSocket(headers)).rejects.toMatchObject({ status: 403 });
});

test("the app's cookies lose their Domain", async () => {
  const headers = await answered({ 'Set-Cookie': 'domain=1; DOMAIN = previews.test; Path=/' });
  expect(headers['set-cookie']).toEqual(['domain=1; Path=/']);
});

test.each(['__Host-sluice-preview=x', '__host-SLUICE-preview =x', '=__Host-sluice-preview=x'])(
  'the app cannot set %s',
  async (cookie) => {
    expect((await answered({ 'Set-Cookie': [cookie, 'a=1'] }))['set-cookie']).toEqual(['a=1']);
  },
);

test("the app cannot set the gateway's cookie on a 101", async () => {
  app.workload.handleUpgrade = (_request, socket) =>
    socket.end(
      'HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: raw\r\nSet-Cookie: __Host-sluice-preview=x\r\nSet-Cookie: a=1\r\n\r\n',
    );
  const headers = { Host: new URL(session.origin).host, Origin: session.origin, Cookie: session.cookie };
  const lines = Object.entries({ ...headers, Connection: 'Upgrade', Upgrade: 'raw' }).map((line) =>
    line.join(': '),
  );
  const socket = await openRaw(world.gateway.port);
  socket.write(`GET / HTTP/1.1\r\n${lines.join('\r\n')}\r\n\r\n`);
  const head = await until(() => socket.received.includes('\r\n\r\n') && socket.received);
  socket.destroy();
  expect(head.match(/^HTTP\/1.1 \d+|Set-Cookie: .*/g)).toEqual(['HTTP/1.1 101', 'Set-Cookie: a=1']);
});

test('the app cannot clear cookies', async () => {
  expect((await answered({ 'Clear-Site-Data': '"cookies", "storage", "*"' }))['clear-site-data']).toBe(
    '"storage"',
  );
});

test("the app cannot have the browser report the origin's addresses, which hold tickets", async () => {
  const NEL = '{"report_to":"app","max_age":600,"success_fraction":1}';
  expect(await answered({ NEL })).not.toHaveProperty('nel');
});

test('no shared cache may keep an answer', async () => {
  const headers = await answered({
    'Cache-Control': 'public, s-maxage=9, max-age=5',
    'CDN-Cache-Control': 'max-age=9',
  });
  expect([headers['cache-control'], headers['cdn-cache-control']]).toEqual(['private, max-age=5', undefined]);
});

test("frame-ancestors is added to the app's own policy", async () => {
  const headers = await answered({ 'Content-Security-Policy': 'frame-ancestors *' });
  expect(headers['content-security-policy']).toBe("frame-ancestors *, frame-ancestors 'self'");
});

test.each([
  ['http://ENDPOINT/v1/a?b#c', 'ORIGIN/a?b#c'],
  ['https://ENDPOINT/v1', 'ORIGIN/'],
  ['/v1/a', 'ORIGIN/a'],
  ['/v1//example.com', 'ORIGIN//example.com'],
  ['https://example.com/v1/a', 'https://example.com/v1/a'],
  ['http://localhost:PORT/v1/a', 'ORIGIN/a'],
  ['http://0.0.0.0:PORT/v1/a', 'ORIGIN/a'],
  ['http://[::1]:PORT/v1/a', 'ORIGIN/a'],
  ['http://localhost:1/callback', 'http://localhost:1/callback'],
  ['http://example.com:PORT/v1/a', 'http://example.com:PORT/v1/a'],
  ['http://PUBLIC/a', 'ORIGIN/a'],
  ['http://PUBLIC:PORT/a', 'ORIGIN/a'],
  ['editor://localhost:PORT/v1/a', 'editor://localhost:PORT/v1/a'],
])('the Location %s becomes %s', async (sent, expected) => {
  const fill = (text) =>
    text
      .replace('ENDPOINT', '127.0.0.1:PORT')
      .replace('PORT', app.workload.port)
      .replace('PUBLIC', new URL(api.origin).host)
      .replace('ORIGIN', api.origin);
  expect((await answered({ Location: fill(sent) }, api)).location).toBe(fill(expected));
});

test("a cookie's Path loses the upstream path", async () => {
  expect((await answered({ 'Set-Cookie': 'a=1; Path=/v1' }, api))['set-cookie']).toEqual(['a=1; Path=/']);
});

test('while the app is down, a person gets a page that retries', async () => {
  await app.workload.stop();
  const { status, text } = await session.send('/', { headers: NAVIGATION });
  expect([status, text]).toEqual([502, expect.stringContaining('http-equiv="refresh"')]);
});
