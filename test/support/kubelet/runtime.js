// What a container runtime does, with util-linux: a root and a PID 1 for each container, and commands beside it.
import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { chmodSync, lstatSync, mkdirSync, readFileSync, readlinkSync, symlinkSync } from 'node:fs';
import { constants } from 'node:os';
import { join, resolve } from 'node:path';
import { PassThrough, Writable } from 'node:stream';
import pty from '@lydell/node-pty';
import { findProgram, scratch, start, until, write } from '../processes.js';
import { ContainerLog } from './logs.js';

const DEVICES = 'null zero full random urandom tty ptmx pts shm fd stdin stdout stderr'.split(' ');

/** In place of `unshare --fork`, which turns a SIGKILL into exit code 1 and a line in the container's log. */
const FORK = 'exec 3>&2 2>/dev/null; (exec "$0" "$@" 2>&3 3>&-); exit $?';

export const newId = () => randomBytes(32).toString('hex');

const quote = (word) => `'${`${word}`.replaceAll("'", "'\\''")}'`;
export const line = (program, ...args) => [findProgram(program), ...args].map(quote).join(' ');

/** Someone who is root only in a user namespace has no other user to become. */
export const canSwitchUser = () => /^\s*0\s+0\s+4294967295/.test(readFileSync('/proc/self/uid_map', 'utf8'));

function attempt(read) {
  try {
    return read();
  } catch {
    return undefined;
  }
}

/** Throws in runc's words. `locate` gives the place on this machine of a path in the container. */
function assertProgram(name, { env, workdir }, locate) {
  const isPath = name.includes('/');
  const folders = isPath ? [workdir] : env.PATH.split(':');
  const found = folders.flatMap((folder) => attempt(() => lstatSync(locate(resolve(folder, name)))) ?? []);
  if (found.some((file) => !file.isDirectory() && file.mode & 0o111)) return;
  const pathCause = found.length > 0 ? 'permission denied' : `stat ${name}: no such file or directory`;
  const cause = isPath ? pathCause : 'executable file not found in $PATH';
  throw new Error(`unable to start container process: exec: "${name}": ${cause}: unknown`);
}

/** A /dev that can hold the termination message, with links to the machine's devices. */
function makeDev() {
  const dev = scratch();
  chmodSync(dev, 0o755);
  for (const name of DEVICES) symlinkSync(`.machine/${name}`, join(dev, name));
  chmodSync(write(dev, 'termination-log', ''), 0o666);
  return dev;
}

/** `enter` is nsenter's flags for the Pod. `mounts` is a list of `{ source, target, readOnly }`, and all that it sees. */
export async function startContainer(enter, options) {
  const { argv, env, mounts, workdir, uid, gid, readOnlyRoot } = options;
  assertProgram(argv[0], options, (path) => {
    const { source, target } = mounts.findLast(({ target }) => path.startsWith(join(target, '/')));
    return join(source, path.slice(target.length));
  });
  const folder = scratch();
  const root = join(folder, 'root');
  const pidFile = join(folder, 'pid');
  const dev = makeDev();
  mkdirSync(root);
  const user = canSwitchUser() ? [`--setgid=${gid}`, `--setuid=${uid}`] : [];
  const variables = Object.entries(env).map((pair) => pair.join('='));
  const script = [
    // /proc is still the machine's, so this is the number by which to signal PID 1.
    `read -r pid _ </proc/self/stat; echo "$pid" >${quote(pidFile)}`,
    line('mount', '-t', 'tmpfs', '-o', 'mode=755', 'root', root),
    line('mkdir', '-m', '1777', `${root}/tmp`),
    line('mount', '--mkdir', '-t', 'proc', 'proc', `${root}/proc`),
    line('mount', '--mkdir', '--bind', dev, `${root}/dev`),
    line('mount', '--mkdir', '--rbind', '/dev', `${root}/dev/.machine`),
    ...mounts.map(({ source, target, readOnly }) =>
      line('mount', '--mkdir', '--bind', '-o', readOnly ? 'ro' : 'rw', source, root + target),
    ),
    line('mkdir', '-p', root + workdir),
    readOnlyRoot ? line('mount', '-o', 'remount,bind,ro', root) : '',
    `exec ${line('env', '-i', ...variables, findProgram('unshare'), `--root=${root}`, `--wd=${workdir}`, ...user, '--', ...argv)}`,
  ];
  const program = start(
    findProgram('nsenter'),
    [...enter, findProgram('unshare'), '--mount', '--pid', 'sh', '-c', FORK, 'sh', '-ec', script.join('\n')],
    { stdio: ['ignore', 'pipe', 'pipe'] },
  );
  const output = new ContainerLog();
  for (const stream of [program.child.stdout, program.child.stderr]) output.record(stream);
  program.exited.then(() => output.end());
  const readPid = () => attempt(() => Number(readFileSync(pidFile, 'utf8')));
  // A command that entered any sooner would get the machine's root.
  await until(() => output.hasEnded || attempt(() => readlinkSync(`/proc/${readPid()}/root`) !== '/'));
  const pid = readPid();

  return {
    pid,
    output,
    exited: program.exited.then((code) => (typeof code === 'number' ? code : 137)),
    log: () => Buffer.from(program.stdout + program.stderr, 'latin1').toString(),
    terminationMessage: () => readFileSync(join(dev, 'termination-log'), 'utf8'),

    /** Gives `{ stdin, stdout, stderr, exited }`, or with `tty`, `{ stdin, stdout, resize, exited }`. */
    exec(command, { tty } = {}) {
      assertProgram(command[0], options, (path) => `/proc/${pid}/root${path}`);
      const nsenter = [findProgram('nsenter'), `--target=${pid}`];
      // A shell's job control needs a session that began inside the PID namespace. Only root can move a terminal there.
      const session = tty && canSwitchUser() ? [findProgram('setsid'), '--ctty'] : [];
      const outer = [...nsenter, '--net', '--uts', '--pid', ...session];
      const inner = [...nsenter, '--mount', '--root', '-W', workdir, ...user];
      return (tty ? startInTerminal : startCommand)([...outer, ...inner, '--', ...command], env);
    },

    signal(name) {
      try {
        if (pid && !output.hasEnded) process.kill(pid, name);
      } catch (error) {
        if (error.code !== 'ESRCH') throw error;
      }
    },
  };
}

export function startCommand([program, ...args], env) {
  const child = spawn(program, args, { env });
  const { stdin, stdout, stderr } = child;
  const exited = once(child, 'close').then(([code, signal]) => code ?? 128 + constants.signals[signal]);
  return { stdin, stdout, stderr, exited };
}

function startInTerminal([program, ...args], env) {
  const terminal = pty.spawn(program, args, { env, cwd: '/', name: env.TERM ?? 'xterm', encoding: null });
  // It is never paused: node-pty drops what is unread soon after the command ends.
  const stdout = new PassThrough();
  terminal.onData((bytes) => stdout.write(bytes));
  const ending = new Promise((done) => terminal.onExit(done));
  return {
    stdin: new Writable({
      write(bytes, _encoding, done) {
        terminal.write(bytes);
        done();
      },
    }),
    stdout,
    // It throws once the command has ended.
    resize: (columns, rows) => attempt(() => terminal.resize(columns, rows)),
    exited: ending.then(async ({ exitCode, signal }) => {
      await once(stdout.end(), 'end');
      return signal ? 128 + signal : exitCode;
    }),
  };
}
