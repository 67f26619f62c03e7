import { beforeEach, expect, test } from 'vitest';
import { template } from '../../support/gateway/manifests.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { as, failed, mcpForTest, useMcp } from '../../support/mcp.js';

const world = useFilesWorld();
let app;
let echo;
const mcp = useMcp(world, async () => {
  const tokenless = template();
  tokenless.metadata.annotations['sluice.dev/tokenless-verbs'] = 'proxy';
  await world.apply([tokenless]);
  app = await world.add();
  echo = app.workload.handle;
  return app.name;
});
beforeEach(() => {
  app.workload.handle = echo;
  app.workload.requests.length = 0;
});

function answeredBy(handle, input) {
  app.workload.handle = (_, response) => handle(response);
  return mcp.call('call_app', input);
}

test('sends the method, path, headers and body', async () => {
  const input = { method: 'POST', path: '/a b/é?q=1#top', headers: { 'X-Mine': 'yes' }, body: '{}' };
  expect(JSON.parse((await mcp.call('call_app', input)).body)).toMatchObject({
    method: 'POST',
    url: '/a%20b/%C3%A9?q=1',
    headers: { 'x-mine': 'yes', 'content-type': 'application/json' },
    length: 2,
  });
});

test('an app that echoes its request shows no token', async () => {
  const { body } = await mcp.call('call_app');
  expect(body).toContain('x-request-id');
  expect(body).not.toMatch(new RegExp(`${world.tokens.owner}|control-token`));
});

test("the app's own error is a result like any other", async () => {
  expect(await answeredBy((response) => response.writeHead(500, { 'X-Why': 'bug' }).end('trace'))).toEqual({
    isError: false,
    head: expect.stringMatching(/^HTTP 500\n(.*\n)*x-why: bug/),
    body: 'trace',
  });
});

test("the gateway's refusal is an error", async () => {
  expect(await answeredBy((response) => response.socket.destroy())).toMatchObject(failed(/\(502\)$/));
});

test('a long body keeps its end, in whole characters', async () => {
  expect(await answeredBy((response) => response.end(`${'€'.repeat(20_000)}.`))).toMatchObject({
    head: expect.stringContaining(`The first ${60_001 - 32_767} bytes were cut.`),
    body: `${'€'.repeat(10_922)}.`,
  });
});

test('a binary body is described, and not shown', async () => {
  expect(await answeredBy((response) => response.end(Buffer.of(0xff, 0xd8)))).toMatchObject({
    head: expect.stringContaining('2 bytes that are not UTF-8 text'),
    body: undefined,
  });
});

test('a binary body can be had as base64', async () => {
  const { body } = await answeredBy((response) => response.end(Buffer.of(0xff, 0xd8)), {
    encoding: 'base64',
  });
  expect(body).toBe('/9g=');
});

test('an answer with no end is given as far as the time limit', async () => {
  expect(await answeredBy((response) => response.write('event'), { timeoutSeconds: 1 })).toMatchObject({
    head: expect.stringContaining('had not ended after 1 s'),
    body: 'event',
  });
});

test('no answer within the time limit is an error', async () => {
  expect(await answeredBy(() => {}, { timeoutSeconds: 1 })).toMatchObject(failed(/no answer in 1 s/));
});

test('an answer that breaks off says so', async () => {
  const { head } = await answeredBy((response) => response.write('half', () => response.socket.end()));
  expect(head).toContain('cut short');
});

test('huge headers are cut', async () => {
  const { head } = await answeredBy((response) => response.setHeader('X-Big', 'x'.repeat(30_000)).end());
  expect([head.length < 8300, head.endsWith('[cut]')]).toEqual([true, true]);
});

test('a redirect gives a path that can be called', async () => {
  const redirect = (response) => response.writeHead(302, { Location: '/login?to=1' }).end();
  expect((await answeredBy(redirect, { path: '/a/b' })).head).toMatch(/^location: \/login\?to=1$/m);
});

test.each([
  { path: '/../log' },
  { path: '/%2e%2e/log' },
  { path: '/a\\..\\..\\log' },
  { path: 'x/log' },
  { path: '/?component=main' },
  { path: '/?%63omponent=main' },
  { headers: { Authorization: 'Bearer other' } },
  { headers: { HOST: 'other' } },
  { headers: { 'Impersonate-User': 'admin' } },
  { headers: { Sluice_Replica: 'other' } },
  { headers: { 'Content-Length': '0' }, body: 'GET / HTTP/1.1\r\n\r\n', method: 'POST' },
  { headers: { 'Transfer-Encoding': 'chunked' } },
  { headers: { Upgrade: 'websocket' } },
  { headers: { 'X-Mine': 'a\r\nHost: other' } },
  { method: 'TRACE' },
])('%j is refused, and nothing is sent', async (input) => {
  expect([(await mcp.call('call_app', input)).isError, app.workload.requests]).toEqual([true, []]);
});

test('--verb names the verb that leads to the app', async () => {
  const other = await mcpForTest([app.name, '--verb', 'api'], as(world));
  expect(JSON.parse((await other.call('call_app', { path: '/x' })).body).url).toBe('/v1/x');
});
