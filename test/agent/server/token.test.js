import { describe, expect, test } from 'vitest';
import { useAgent } from '../../support/agent/use-agent.js';
import { send } from '../../support/net/http.js';

const agent = useAgent('env', { token: 'a-long-secret', env: { COPY: 'Bearer a-long-secret', KEPT: 'yes' } });

describe.each([
  ['a wrong token', { 'X-Sandbox-Control-Token': 'wrong' }],
  ['no token', {}],
])('with %s', (_name, headers) => {
  test.each([
    ['GET', '/logs', 'url'],
    ['POST', '/restart', 'url'],
    ['POST', '/exec', 'execUrl'],
  ])('%s %s is a 401', async (method, path, listener) => {
    expect((await send(agent[listener], path, { method, headers })).status).toBe(401);
  });
});

test.each(['url', 'execUrl'])('the probe at its %s needs no token', async (listener) => {
  expect((await send(agent[listener], '/readyz')).status).toBe(200);
});

test('exec is not served on the control port', async () => {
  expect((await send(agent.url, '/exec', { method: 'POST', headers: agent.headers })).status).toBe(404);
});

test('no child inherits a variable that holds the token', async () => {
  await expect.poll(agent.logs).toContain('KEPT=yes');
  expect(await agent.logs()).not.toContain('a-long-secret');
});

test('the token cannot be put in a variable', async () => {
  expect((await agent.post('/env', { env: { A: 'a-long-secret' } })).status).toBe(400);
});
