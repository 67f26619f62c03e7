import { beforeAll, describe, expect, test } from 'vitest';
import { controlToken } from '../../support/gateway/manifests.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';

const world = useFilesWorld();

describe('a request', () => {
  let app;
  beforeAll(async () => {
    app = await world.add();
  });
  const forged = [
    'X-Sandbox-Control-Token X_Sandbox_Control_Token Impersonate-User X-Remote-User X-Faros-Tenant Sluice-Passive',
    'Audit-ID Proxy-Authorization Forwarded X-Forwarded-For X-Forwarded-Port X-Request-Id Keep-Alive TE X-One-Hop',
    'X-HTTP-Method-Override X-Original-URL X-Rewrite-URL X-Railgrid-Tenant X_Railgrid_User',
  ].flatMap((names) => names.split(' '));

  test.each(forged.filter((name) => name !== 'X-One-Hop'))('loses a caller’s %s', async (name) => {
    const { status, text } = await world.send(app.at('/api'), { headers: { [name]: 'forged' } });
    expect([status, text]).toEqual([200, expect.not.stringContaining('forged')]);
  });

  test('has the gateway’s own headers, whatever the caller forges or names in Connection', async () => {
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
});

describe('an answer', () => {
  let answer;
  beforeAll(async () => {
    const app = await world.add();
    app.workload.handle = (_request, response) => {
      const own = { 'Sluice-Error': 'authorize', 'X-Request-Id': 'mine', Connection: 'X-Hop', 'X-Hop': '1' };
      response
        .writeHead(403, { 'Set-Cookie': ['a=1', 'b=2'], 'Content-Encoding': 'gzip', ...own })
        .end('not gzip');
    };
    answer = await world.send(app.at('/api'));
  });

  test('keeps repeated headers', () => expect(answer.headers['set-cookie']).toEqual(['a=1', 'b=2']));

  test('is not decoded', () => expect(answer.text).toBe('not gzip'));

  test('loses the headers that its Connection names', () => expect(answer.headers['x-hop']).toBeUndefined());

  test('cannot pass for the gateway’s refusal', () => expect(answer.headers['sluice-error']).toBeUndefined());

  test('cannot choose its request ID', () => expect(answer.headers['x-request-id']).not.toContain('mine'));
});

test.each(['/api', '/log'])('%s keeps the bytes of a header', async (verb) => {
  const app = await world.add();
  const answer =
    'HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Disposition: inline; filename="報告é"\r\n\r\nx';
  app.workload.handle = ({ socket }) => socket.end(answer);
  const { headers } = await world.send(app.at(verb));
  expect(Buffer.from(headers['content-disposition'], 'latin1').toString()).toBe('inline; filename="報告é"');
});

test.each([
  ['HEAD', 200],
  ['GET', 304],
])('a %s answered with %i keeps its stated length, with no body', async (method, status) => {
  const app = await world.add();
  app.workload.handle = (_request, response) => response.writeHead(status, { 'Content-Length': 10 }).end();
  expect(await world.send(app.at('/proxy'), { method })).toMatchObject({
    status,
    headers: { 'content-length': '10' },
  });
});

test('a Location in raw UTF-8 leads to the same address', async () => {
  const app = await world.add();
  app.workload.handle = ({ socket }) =>
    socket.end('HTTP/1.1 302 Found\r\nLocation: /v1/café?é\r\nContent-Length: 0\r\n\r\n');
  expect((await world.send(app.at('/api'))).headers.location).toBe('./api/caf%C3%A9?%C3%A9');
});

test('a workload’s 426 keeps its Upgrade', async () => {
  const app = await world.add();
  app.workload.handle = (_request, response) =>
    response.writeHead(426, { Upgrade: 'websocket', Connection: 'Upgrade' }).end();
  expect(await world.send(app.at('/proxy'))).toMatchObject({
    status: 426,
    headers: { upgrade: 'websocket' },
  });
});
