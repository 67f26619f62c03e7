// The delay of a key's echo, from a terminal in the real agent.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { startAgent } from '../test/support/agent/agent.js';
import { controlToken } from '../test/support/gateway/manifests.js';
import { V5 } from '../test/support/gateway/sessions.js';
import { openWebSocket } from '../test/support/net/http.js';
import { callOf } from './payloads.js';
import { startProxy } from './proxies.js';
import { takeTurns } from './rounds.js';
import { percentile } from './statistics.js';

const EXEC = 'exec?command=cat&stdin=true&tty=true';
const KEYS_PER_SECOND = 100;

async function type({ url, path, token, headers }, seconds) {
  const socket = await openWebSocket(url, path, { token, headers, protocols: [V5] });
  const times = [];
  for (let index = 0; index <= seconds * KEYS_PER_SECOND; index++) {
    await sleep(1000 / KEYS_PER_SECOND);
    const sentAt = performance.now();
    socket.send(Buffer.from('\x00x'));
    const [echo] = await once(socket, 'message', { signal: AbortSignal.timeout(10_000) });
    if (`${echo}` !== '\x01x') throw new Error(`${url} gave a wrong echo: ${echo}`);
    // The first key waits for the command to start.
    if (index > 0) times.push(performance.now() - sentAt);
  }
  socket.terminate();
  return { p50: percentile(times, 50), p99: percentile(times, 99) };
}

/** The delays straight to the agent, and then through Sluice. */
export async function keystrokeDelays(backend) {
  const agent = await startAgent(['true'], { token: controlToken('app-0') });
  const sluice = await startProxy('Sluice', backend, {
    backends: [{ ...backend, execPort: agent.execPort }],
  });
  const direct = {
    name: 'direct',
    pid: agent.pid,
    url: agent.execUrl,
    path: `/${EXEC}`,
    headers: agent.headers,
  };
  const rows = await takeTurns([direct, { ...sluice, ...callOf(0, `components/main/${EXEC}`) }], type);
  await Promise.all([sluice.stop('SIGKILL'), agent.stop()]);
  return rows;
}
