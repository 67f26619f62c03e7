import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { send } from '../net/http.js';
import { scratch, startSluice, write } from '../processes.js';

/** Runs `sluice agent` as a process. The result is also a backend for `world.add`. */
export async function startAgent(
  argv,
  { token = 'agent-control-token', host = '127.0.0.1', env, moreFlags = [], folder = scratch() } = {},
) {
  const workdir = join(folder, 'work');
  mkdirSync(workdir, { recursive: true });
  const tokenFile = write(folder, 'token', `${token}\r\n`);
  const flags = [
    '--workdir',
    workdir,
    '--token-file',
    tokenFile,
    '--host',
    host,
    '--port',
    '0',
    '--exec-port',
    '0',
  ];
  const agent = startSluice(['agent', ...flags, ...moreFlags, '--', ...argv], {
    env: { ...process.env, ...env },
  });
  const { url, execUrl } = JSON.parse((await agent.waitFor(/^.*"listening"}$/m))[0]);
  const headers = { 'X-Sandbox-Control-Token': token };
  const { stop } = agent;
  return Object.assign(agent, {
    stop: (signal = 'SIGTERM') => stop(signal),
    url,
    execUrl,
    host,
    port: Number(new URL(url).port),
    execPort: Number(new URL(execUrl).port),
    folder,
    workdir,
    headers,
    get: (path) => send(url, path, { headers }),
    post: (path, body) => send(path === '/exec' ? execUrl : url, path, { method: 'POST', headers, body }),
  });
}
