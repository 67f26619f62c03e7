import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished, vi } from 'vitest';
import { runAgent } from '../../../dist/agent/agent.js';
import { send } from '../net/http.js';
import { scratch, write } from '../processes.js';

/** An agent in this process, so that it reads the injected `clock`. It lasts for one test. */
export async function startInProcess(clock, script, { token = 'secret', ...options } = {}) {
  const printed = [];
  for (const stream of [process.stdout, process.stderr]) {
    const spy = vi.spyOn(stream.setMaxListeners(0), 'write').mockImplementation((chunk, done) => {
      printed.push(chunk);
      done?.();
    });
    onTestFinished(() => spy.mockRestore());
  }
  const folder = scratch();
  const workdir = join(folder, 'work');
  mkdirSync(workdir);
  const host = '127.0.0.1';
  const flags = { workdir, tokenFile: write(folder, 'token', token), host, port: 0, execPort: 0 };
  const agent = await runAgent(['sh', '-c', script], {
    ...flags,
    restart: 'never',
    stopGrace: 10,
    ...options,
  });
  onTestFinished(() => {
    agent.signal('SIGTERM');
    return clock.runUntil(agent.closed, 1000);
  });
  const { url, execUrl } = JSON.parse(printed[0]);
  const [port, execPort] = [url, execUrl].map((each) => Number(new URL(each).port));
  const headers = { 'X-Sandbox-Control-Token': token };
  const status = async () => (await send(url, '/status', { headers })).json;
  return {
    ...agent,
    url,
    execUrl,
    host,
    port,
    execPort,
    headers,
    workdir,
    status,
    printed: () => printed.join(''),
  };
}
