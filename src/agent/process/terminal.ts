import { closeSync, constants, openSync, readdirSync, readFileSync, readSync, writeSync } from 'node:fs';
import { Writable } from 'node:stream';
import type { IPty, spawn } from '@lydell/node-pty';
import { messageOf, Refusal } from '../../contract/refusal.js';
import type { TerminalSize } from '../../protocol/resumable.js';
import { clock } from '../../support/clock.js';
import { atMost } from '../../support/deadline.js';
import { orElse } from '../or-else.js';
import { type Command, SIGNALLED } from './command.js';
import { hiddenDescriptors, type SpawnOptions } from './process-group.js';

/** Well within the 200 ms after an exit at which the library closes the terminal, read or not. */
const EXIT_POLL_MS = 50;
const WRITE_RETRY_MS = 5;
const HANG_UP_MS = 500;
/** More than a terminal holds. Only a job that was left running can write past it. */
const MAX_LAST_BYTES = 1024 * 1024;
const CTRL_D = Buffer.of(4);

export type SpawnPty = typeof spawn;
/** On Unix. The library's types leave these two out, so package.json pins its version. */
type UnixPty = IPty & { readonly fd: number; readonly ptsName: string };

export async function loadPty(): Promise<SpawnPty> {
  try {
    return (await import('@lydell/node-pty')).spawn;
  } catch (error) {
    const [cause] = messageOf(error).split('\n', 1);
    throw new Refusal(501, 'relay', `there is no terminal, because @lydell/node-pty cannot load: ${cause}`);
  }
}

/** A command on a pseudo-terminal. A shell gives each job a process group, so a stop ends the whole Unix session. */
export class Terminal implements Command {
  readonly ended: Promise<number>;
  readonly stdin = new Writable({
    write: (chunk: Buffer, _encoding, done) => this.type(chunk).then(() => done(), done),
    final: (done) => this.type(CTRL_D).then(() => done(), done),
  });
  private readonly pty: UnixPty;
  private hasExited = false;
  private isStopped = false;

  constructor(
    spawnPty: SpawnPty,
    private readonly launch: Pick<SpawnOptions, 'argv' | 'cwd' | 'env' | 'onOutput'>,
    size?: TerminalSize,
  ) {
    const { argv, cwd, env } = launch;
    const options = { cwd, env, encoding: null, cols: size?.columns, rows: size?.rows };
    const pty = spawnPty(argv[0] as string, argv.slice(1), options) as UnixPty;
    this.pty = pty;
    const otherEnd = holdOpen(pty);
    hiddenDescriptors.add(pty.fd);
    // With no encoding, the data is bytes.
    pty.onData((chunk) => launch.onOutput('stdout', chunk as unknown as Buffer));
    const exitCode = new Promise<number>((resolve) =>
      pty.onExit(({ exitCode, signal }) => resolve(signal ? SIGNALLED + signal : exitCode)),
    );
    this.ended = this.finish(otherEnd).then(() => exitCode);
  }

  pause(): void {
    if (!this.hasExited) this.pty.pause();
  }

  resume(): void {
    this.pty.resume();
  }

  resize(columns: number, rows: number): void {
    if (!this.hasExited) this.pty.resize(columns, rows);
  }

  signalAll(name: NodeJS.Signals): void {
    if (!this.hasExited) signalSession(this.pty.pid, name);
  }

  /** A hang-up first, on which a shell saves its history and an editor its files. */
  async stop(): Promise<void> {
    this.isStopped = true;
    this.signalAll('SIGHUP');
    await atMost(HANG_UP_MS, this.ended);
    this.signalAll('SIGKILL');
    await this.ended;
  }

  private async finish(otherEnd: number): Promise<void> {
    const { pty } = this;
    while (signal(pty.pid, 0)) await clock.sleep(EXIT_POLL_MS);
    this.hasExited = true;
    if (this.isStopped) signalSession(pty.pid, 'SIGKILL');
    // What the library has read comes first. Its timer cannot run before the rest is read too.
    pty.resume();
    await new Promise((resolve) => process.nextTick(resolve));
    this.readRest();
    hiddenDescriptors.delete(pty.fd);
    closeSync(otherEnd);
  }

  private readRest(): void {
    const rest = Buffer.allocUnsafe(MAX_LAST_BYTES);
    let length = 0;
    try {
      for (let count = 1; count > 0 && length < rest.length; length += count)
        count = readSync(this.pty.fd, rest, length, rest.length - length, null);
    } catch {
      // EAGAIN: that was all.
    }
    if (length > 0) this.launch.onOutput('stdout', rest.subarray(0, length));
  }

  /** The library's own `write` queues without bound, and spins while the terminal is full. */
  private async type(bytes: Buffer): Promise<void> {
    for (let done = 0; done < bytes.length && !this.hasExited; ) {
      try {
        done += writeSync(this.pty.fd, bytes, done);
      } catch (error) {
        if ((error as NodeJS.ErrnoException).code !== 'EAGAIN') throw error;
        await clock.sleep(WRITE_RETRY_MS);
      }
    }
  }
}

/** Once no one has the command's end open, Node takes a short read for the last one. */
function holdOpen(pty: UnixPty): number {
  try {
    return openSync(pty.ptsName, constants.O_RDWR | constants.O_NOCTTY);
  } catch (error) {
    pty.kill('SIGKILL');
    throw error;
  }
}

function signalSession(leader: number, name: NodeJS.Signals): void {
  for (const group of new Set([leader, ...groupsIn(leader)])) {
    // Just after the fork, the leader has no group yet.
    if (!signal(-group, name) && group === leader) signal(leader, name);
  }
}

/** Only Linux can tell. */
function groupsIn(session: number): number[] {
  const pids = orElse(() => readdirSync('/proc'), []).filter((name) => /^\d+$/.test(name));
  return pids.flatMap((pid) => {
    const stat = orElse(() => readFileSync(`/proc/${pid}/stat`, 'latin1'), '');
    // proc_pid_stat(5): after the name come the state, the parent, the group and the session.
    const [, , group, itsSession] = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
    return Number(itsSession) === session && Number(group) > 1 ? [Number(group)] : [];
  });
}

/** Whether there is such a process. One that has changed its user may not be signalled, but is there. */
function signal(pid: number, name: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(pid, name);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'EPERM';
  }
}
