import { once } from 'node:events';
import { expect, onTestFinished, test } from 'vitest';
import { useAgent } from '../../support/agent/use-agent.js';
import { openExec } from '../../support/net/channels.js';
import { head, openRaw, send } from '../../support/net/http.js';
import { until } from '../../support/processes.js';

const agent = useAgent();
const UPGRADE = {
  Connection: 'Upgrade',
  Upgrade: 'websocket',
  'Sec-WebSocket-Version': '13',
  'Sec-WebSocket-Key': Buffer.alloc(16).toString('base64'),
  'Sec-WebSocket-Protocol': 'v5.channel.k8s.io',
};

async function upgrade(method, path, headers) {
  const socket = await openRaw(agent.execPort);
  onTestFinished(() => socket.destroy());
  socket.write(head(method, path, undefined, { ...UPGRADE, ...headers }));
  await until(() => socket.readableEnded || socket.destroyed);
  return socket.received;
}

test.each([
  ['no token', 401, 'GET', '/exec?command=true', false],
  ['no token, at a probe', 401, 'GET', '/healthz', false],
  ['no token, and a body', 401, 'POST', '/exec', false, { 'Content-Length': 5 }],
  ['the path of a probe', 404, 'GET', '/healthz', true],
  ['an unknown path', 404, 'GET', '/other', true],
  ['no program', 400, 'GET', '/exec', true],
])(
  'an upgrade with %s gets a %i, and its connection ends',
  async (_name, code, method, path, hasToken, more) => {
    expect(await upgrade(method, path, { ...(hasToken && agent.headers), ...more })).toMatch(
      new RegExp(`^HTTP/1.1 ${code} .*\r\nconnection: close\r\n.*"code":${code}`, 'is'),
    );
  },
);

test('GET /exec with no upgrade is a 404', async () => {
  const answer = await send(agent.execUrl, '/exec?command=true', { headers: agent.headers });
  expect(answer.json).toMatchObject({ kind: 'Status', code: 404 });
});

test('a message of over 4 MiB closes the WebSocket with 1009', async () => {
  const exec = await openExec(agent, ['sleep', '100']);
  exec.send(0, Buffer.alloc(4 << 20));
  expect((await once(exec.webSocket, 'close'))[0]).toBe(1009);
});

test('of 70 commands that are asked for at once, 64 start', async () => {
  const attempts = Array.from({ length: 70 }, () => openExec(agent, ['sleep', '100'], { tty: true }));
  const results = await Promise.allSettled(attempts);
  expect(results.flatMap(({ reason }) => reason?.code ?? [])).toEqual(Array(6).fill(429));
});
