// What a container runtime does for a Pod, with util-linux: a network and a host name that its containers share.
import { EventEmitter, once } from 'node:events';
import { readlinkSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { findProgram, run, start } from '../processes.js';
import { line, newId, startContainer } from './runtime.js';

export { canSwitchUser } from './runtime.js';

/** Pods get addresses from a range that is reserved for documentation. */
const SUBNET = '203.0.113';
export const NODE_IP = `${SUBNET}.1`;
/**
 * Left to itself, a bridge takes the lowest MAC address of its ports. That changes as Pods come and go, and the
 * other Pods then reach nothing until their ARP entry expires.
 */
const NODE_MAC = '02:00:00:00:00:01';
let podCount = 0;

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
export async function startSandbox(hostname = 'pod') {
  const ip = `${SUBNET}.${2 + (podCount++ % 250)}`;
  const script = `${line('busybox', 'hostname', hostname.slice(0, 63))}; echo up; exec cat`;
  const pause = start(findProgram('unshare'), ['--net', '--uts', '--pid', '--fork', 'sh', '-ec', script]);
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
  const enter = [network, `--uts=/proc/${pause.pid}/ns/uts`, `--pid=/proc/${pause.pid}/ns/pid_for_children`];
  let dial;
  return {
    id: newId(),
    ip,
    isUp: true,
    startContainer: (options) => startContainer(enter, options),
    /** Gives a socket to a port of the Pod's loopback, or nothing if it is closed. */
    dial(port) {
      dial ??= startDialer(enter);
      return dial(port);
    },
    stop() {
      this.isUp = false;
      pause.child.stdin.end();
      return pause.exited;
    },
  };
}

function startDialer(enter) {
  const program = fileURLToPath(new URL('dial.js', import.meta.url));
  const { child, exited } = start(findProgram('nsenter'), [...enter, process.execPath, program], {
    stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
  });
  const answers = new EventEmitter();
  child.on('message', (id, socket) => answers.emit(id, socket));
  return async (port) => {
    const id = newId();
    child.send({ id, port }, () => {});
    const [socket] = await Promise.race([once(answers, id), exited.then(() => [])]);
    return socket;
  };
}
