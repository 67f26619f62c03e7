import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { findProgram, freePort, ROOT, start } from '../test/support/processes.js';

const taskset = findProgram('taskset');
const allowed =
  taskset && /Cpus_allowed_list:\s*(\S+)/.exec(readFileSync('/proc/self/status', 'utf8'))[1].match(/\d+/g);
if (!allowed || allowed.length < 2) throw new Error('The benchmark needs Linux, taskset and two cores.');
const [PROXY_CORE, LOAD_CORE] = [allowed[0], allowed.at(-1)];

export const onProxyCore = [taskset, '-c', PROXY_CORE];
export const hardware = `${cpus()[0].model.trim()}, ${cpus().length} cores, Node ${process.version}`;

const pin = (pid, core) => execFileSync(taskset, ['-a', '-p', '-c', core, `${pid}`]);
export const pinToProxyCore = (pid) => pin(pid, PROXY_CORE);
export const pinToLoadCore = (pid) => pin(pid, LOAD_CORE);
/** Children inherit it, so the backend and wrk share this core with the load. */
export const pinSelfToLoadCore = () => pinToLoadCore(process.pid);

/** The CPU time of all of a process's threads. */
export function cpuSeconds(pid) {
  const nanoseconds = readdirSync(`/proc/${pid}/task`).map((task) =>
    Number.parseInt(readFileSync(`/proc/${pid}/task/${task}/schedstat`, 'utf8'), 10),
  );
  return nanoseconds.reduce((sum, each) => sum + each) / 1e9;
}

export function peakBytes(pid) {
  return Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) * 1024;
}

/** From now on, `peakBytes` counts from what the process holds now. */
export const resetPeak = (pid) => writeFileSync(`/proc/${pid}/clear_refs`, '5');

/** With `keepAliveSeconds`, small answers announce that timeout. */
export async function startBackend(host = '127.0.0.1', { keepAliveSeconds = '' } = {}) {
  const [port, tcpPort] = [await freePort(), await freePort()];
  const backend = start(process.execPath, [`${ROOT}bench/backend.js`, host, port, tcpPort, keepAliveSeconds]);
  await backend.waitFor(/listening/);
  return Object.assign(backend, { name: 'direct', url: `http://${host}:${port}`, host, port, tcpPort });
}
