// What a container runtime does, with util-linux: a network for each Pod, and a root and a PID 1 for each container.
import { existsSync, mkdirSync, readFileSync, readlinkSync } from 'node:fs';
import { join } from 'node:path';
import { findProgram, run, scratch, start, until } from '../processes.js';

/** Pods get addresses from a range that is reserved for documentation. */
const SUBNET = '203.0.113';
export const NODE_IP = `${SUBNET}.1`;
/**
 * Left to itself, a bridge takes the lowest MAC address of its ports. That changes as Pods come and go, and the
 * other Pods then reach nothing until their ARP entry expires.
 */
const NODE_MAC = '02:00:00:00:00:01';
let podCount = 0;

const quote = (word) => `'${`${word}`.replaceAll("'", "'\\''")}'`;
const line = (program, ...args) => [findProgram(program), ...args].map(quote).join(' ');

async function shell(...lines) {
  const { code, stderr } = await run('sh', ['-ec', lines.join('\n')]);
  if (code !== 0) throw new Error(stderr);
}

export function assertOwnNetwork() {
  const outer = process.env.SLUICE_OUTER_NETWORK;
  if (!outer || outer === readlinkSync('/proc/self/ns/net'))
    throw new Error('Pods need a network of their own: run this through test/support/in-network.js');
}

/** The bridge that joins all Pods. An earlier test file may have made it. */
export async function makePodNetwork() {
  assertOwnNetwork();
  await shell(
    `${line('ip', 'link', 'show', 'pods')} || ${line('ip', 'link', 'add', 'name', 'pods', 'type', 'bridge')}`,
    line('ip', 'address', 'replace', `${NODE_IP}/24`, 'dev', 'pods'),
    line('ip', 'link', 'set', 'pods', 'address', NODE_MAC, 'up'),
    // Addresses come round again with other devices behind them.
    line('ip', 'neighbour', 'flush', 'dev', 'pods'),
  );
}

/** A Pod's namespaces. Their first process reads from this one, so nothing in them outlives it. */
export async function startSandbox() {
  const ip = `${SUBNET}.${2 + (podCount++ % 250)}`;
  const pause = start(findProgram('unshare'), ['--net', '--pid', '--fork', 'sh', '-c', 'echo up; exec cat']);
  await pause.waitFor(/up/);
  const network = `--net=/proc/${pause.pid}/ns/net`;
  const inside = (...args) => line('nsenter', network, findProgram('ip'), ...args);
  const device = `pod${pause.pid}`;
  await shell(
    line('ip', 'link', 'add', 'name', device, 'type', 'veth', 'peer', 'name', 'eth0', 'netns', pause.pid),
    line('ip', 'link', 'set', device, 'master', 'pods', 'up'),
    inside('link', 'set', 'lo', 'up'),
    inside('address', 'add', `${ip}/24`, 'dev', 'eth0'),
    inside('link', 'set', 'eth0', 'up'),
    inside('route', 'add', 'default', 'via', NODE_IP),
  );
  const enter = [network, `--pid=/proc/${pause.pid}/ns/pid_for_children`];
  return {
    ip,
    startContainer: (options) => startContainer(enter, options),
    stop() {
      pause.child.stdin.end();
      return pause.exited;
    },
  };
}

/** Someone who is root only in a user namespace has no other user to become. */
export const canSwitchUser = () => /^\s*0\s+0\s+4294967295/.test(readFileSync('/proc/self/uid_map', 'utf8'));

/** `mounts` is a list of `{ source, target, readOnly }`, and all that the container sees. */
async function startContainer(enter, { argv, env, mounts, workdir, uid, gid, readOnlyRoot }) {
  const folder = scratch();
  const root = join(folder, 'root');
  const pidFile = join(folder, 'pid');
  mkdirSync(root);
  const user = canSwitchUser() ? [`--setgid=${gid}`, `--setuid=${uid}`] : [];
  const variables = Object.entries(env).map((pair) => pair.join('='));
  const script = [
    // /proc is still the machine's, so this is the number by which to signal PID 1.
    `read -r pid _ </proc/self/stat; echo "$pid" >${quote(pidFile)}`,
    line('mount', '-t', 'tmpfs', '-o', 'mode=755', 'root', root),
    line('mkdir', '-m', '1777', `${root}/tmp`),
    line('mount', '--mkdir', '-t', 'proc', 'proc', `${root}/proc`),
    line('mount', '--mkdir', '--rbind', '/dev', `${root}/dev`),
    ...mounts.map(({ source, target, readOnly }) =>
      line('mount', '--mkdir', '--bind', '-o', readOnly ? 'ro' : 'rw', source, root + target),
    ),
    line('mkdir', '-p', root + workdir),
    readOnlyRoot ? line('mount', '-o', 'remount,bind,ro', root) : '',
    `exec ${line('env', '-i', ...variables, findProgram('unshare'), `--root=${root}`, `--wd=${workdir}`, ...user, '--', ...argv)}`,
  ];
  const program = start(
    findProgram('nsenter'),
    [...enter, findProgram('unshare'), '--mount', '--pid', '--fork', 'sh', '-ec', script.join('\n')],
    { stdio: ['ignore', 'pipe', 'pipe'] },
  );
  let hasEnded = false;
  program.exited.then(() => (hasEnded = true));
  const readPid = () => existsSync(pidFile) && Number(readFileSync(pidFile, 'utf8'));
  await until(() => hasEnded || readPid());
  const pid = readPid();
  return {
    pid,
    exited: program.exited.then((code) => (typeof code === 'number' ? code : 137)),
    log: () => program.stdout + program.stderr,
    run: (command) =>
      run(findProgram('nsenter'), [`--target=${pid}`, '--mount', '--net', '--pid', '--root', ...command]),
    signal(name) {
      try {
        if (pid && !hasEnded) process.kill(pid, name);
      } catch (error) {
        if (error.code !== 'ESRCH') throw error;
      }
    },
  };
}
