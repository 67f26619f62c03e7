import { spawn } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));
export const VERSION = JSON.parse(readFileSync(join(ROOT, 'package.json'))).version;
export const CLI = join(ROOT, 'dist/cli.js');

const running = new Set();
const folders = [];
process.on('exit', cleanUp);

/** Ends what is still running of what this process started, and removes its scratch folders. */
export function cleanUp() {
  for (const child of running) child.kill('SIGKILL');
  for (const folder of folders.splice(0)) rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
}

export function scratch() {
  const folder = mkdtempSync(join(tmpdir(), 'sluice-'));
  folders.push(folder);
  return folder;
}

/** Writes text as it is and anything else as JSON, and gives the path. */
export function write(folder, name, content) {
  const path = join(folder, name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(
    path,
    typeof content === 'string' || Buffer.isBuffer(content) ? content : JSON.stringify(content),
  );
  return path;
}

export function findProgram(name) {
  const folders = [
    process.env.KUBEBUILDER_ASSETS,
    ...process.env.PATH.split(delimiter),
    '/usr/sbin',
    '/sbin',
  ];
  return folders.map((folder) => folder && join(folder, name)).find((path) => path && existsSync(path));
}

/** Starts a program and keeps what it prints. */
export function start(command, args, options = {}) {
  const child = spawn(command, args, options);
  running.add(child);
  const program = { child, pid: child.pid, stdout: '', stderr: '' };
  child.stdout?.setEncoding('utf8').on('data', (text) => (program.stdout += text));
  child.stderr?.setEncoding('utf8').on('data', (text) => (program.stderr += text));
  program.exited = once(child, 'close').then(([code, signal]) => {
    running.delete(child);
    return code ?? signal;
  });
  program.stop = (signal = 'SIGINT') => {
    child.kill(signal);
    return program.exited;
  };
  program.waitFor = (pattern, timeoutMs) =>
    until(() => {
      const match = pattern.exec(program.stdout) ?? pattern.exec(program.stderr);
      if (!match && !running.has(child))
        throw new Error(`${command} ended: ${program.stderr}${program.stdout}`);
      return match;
    }, timeoutMs);
  return program;
}

export async function run(command, args, { input, ...options } = {}) {
  const program = start(command, args, options);
  program.child.stdin.on('error', () => {}).end(input);
  return { code: await program.exited, stdout: program.stdout, stderr: program.stderr };
}

export const startSluice = (args, options) => start(process.execPath, [CLI, ...args], options);
export const runSluice = (args, options) => run(process.execPath, [CLI, ...args], options);

/** The first truthy result of `check`. */
export async function until(check, timeoutMs = 60_000) {
  const startedAt = Date.now();
  for (;;) {
    const result = await check();
    if (result) return result;
    const waitedMs = Date.now() - startedAt;
    if (waitedMs > timeoutMs) throw new Error(`still not true after ${timeoutMs} ms: ${check}`);
    // A long wait asks less often, and leaves the CPU to what it waits for.
    await sleep(Math.max(25, waitedMs / 100));
  }
}

/** A zombie has ended, though no one may be there to reap it. */
export function isRunning(pid) {
  try {
    process.kill(pid, 0);
    return !existsSync('/proc/self') || !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}

export function residentBytes(pid) {
  return Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) * 1024;
}

const portsGiven = new Set();

/** Below the range that the kernel hands out, so that no other socket takes it while its server is down. */
export function freePort() {
  return until(async () => {
    const port = randomInt(20_000, 32_768);
    if (portsGiven.has(port)) return undefined;
    portsGiven.add(port);
    const server = createServer();
    try {
      await once(server.listen(port, '127.0.0.1'), 'listening');
    } catch (error) {
      if (error.code === 'EADDRINUSE') return undefined;
      throw error;
    }
    await once(server.close(), 'close');
    return port;
  });
}
