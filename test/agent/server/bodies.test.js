import { expect, onTestFinished, test } from 'vitest';
import { agentForTest } from '../../support/agent/use-agent.js';
import { head, openRaw } from '../../support/net/http.js';
import { until } from '../../support/processes.js';

const MIB = 1024 * 1024;

async function startUpload(agent, port, path, headers, body) {
  const socket = await openRaw(port);
  onTestFinished(() => socket.destroy());
  socket.write(head('POST', path, undefined, { ...agent.headers, ...headers }) + body);
  return socket;
}

test('a body of one-byte chunks takes memory for its bytes, not its chunks', async () => {
  // A heap that a Buffer for each chunk would overflow.
  const agent = await agentForTest('true', { env: { NODE_OPTIONS: '--max-old-space-size=48' } });
  const body = `${'1\r\n \r\n'.repeat(600_000)}2\r\n{}\r\n0\r\n\r\n`;
  const socket = await startUpload(
    agent,
    agent.port,
    '/sync',
    { 'Transfer-Encoding': 'chunked', 'Content-Type': 'application/json' },
    body,
  );
  await until(() => socket.received.includes('Synced') || socket.destroyed);
  expect(socket.received).toContain('Synced');
});

test('bodies share a budget, which a caller who leaves gives back', async () => {
  const agent = await agentForTest();
  const large = async () => (await agent.post('/exec', { padding: 'x'.repeat(MIB / 2) })).status;
  const headers = { 'Content-Length': MIB, 'Content-Type': 'application/json' };
  const sockets = await Promise.all(
    [1, 2, 3, 4, 5].map(() => startUpload(agent, agent.execPort, '/exec', headers, ' '.repeat(MIB - 1))),
  );
  await expect.poll(() => sockets.some(({ received }) => received.startsWith('HTTP/1.1 429'))).toBe(true);
  for (const socket of sockets) socket.destroy();
  await expect.poll(large).toBe(400);
});
