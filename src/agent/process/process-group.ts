import { type ChildProcess, spawn } from 'node:child_process';
import { closeSync, openSync } from 'node:fs';
import { constants, devNull } from 'node:os';
import type { Readable, Writable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { clock } from '../../support/clock.js';
import { atMost } from '../../support/deadline.js';
import { orElse } from '../or-else.js';
import { CANNOT_RUN, type Command, NOT_FOUND, SIGNALLED } from './command.js';
import { openPipes, type Pipes, STREAMS, type Stream } from './pipes.js';

const POLL_MS = 20;
/** A job, or a process that left the group, can hold the pipes open for ever. */
const PIPE_GRACE_MS = 500;
/** More than the pipes can hold at an exit. Only such a process can write past it. */
const MAX_LAST_BYTES = 4 * 1024 * 1024;

/** Open descriptors without close-on-exec, which Node cannot set. A child gets /dev/null in their place. */
export const hiddenDescriptors = new Set<number>();

export interface SpawnOptions {
  readonly argv: readonly string[];
  readonly cwd: string;
  readonly env: NodeJS.ProcessEnv;
  /** How long the rest of the group has between SIGTERM and SIGKILL, once the command has exited by itself. */
  readonly graceMs: number;
  /** The rest of the group runs on instead, and its output is discarded. */
  readonly leavesJobs?: boolean;
  /** It lasts until its jobs have closed its output too, or until `stop`. */
  readonly waitsForOutput?: boolean | undefined;
  /** Default: /dev/null. */
  readonly stdin?: 'pipe' | 'inherit' | undefined;
  /** The chunk is only lent. */
  onOutput(stream: Stream, chunk: Buffer): void;
  onCannotStart(message: string): void;
}

/** A command and all that it starts. */
export class ProcessGroup implements Command {
  /** The command's exit code, once the group is gone and its output read. */
  readonly ended: Promise<number>;
  /** Known as soon as the command itself has ended. */
  exitCode: number | undefined;
  /** By `clock.now()`. */
  exitedAt = Infinity;
  /** Without them, the command cannot open `/dev/stdout` or `/dev/stderr`. */
  readonly hasRealPipes: boolean;
  stdin: Writable | undefined;
  private readonly readers: Partial<Record<Stream, Readable | null>> = {};
  private bytesSinceExit = 0;
  private pid: number | undefined;
  private stopping: Promise<void> | undefined;
  /** Set while only its jobs' output is awaited. */
  private stopWaiting: (() => void) | undefined;

  constructor(private readonly launch: SpawnOptions) {
    const pipes = openPipes(launch.stdin === 'pipe');
    this.hasRealPipes = pipes !== undefined;
    this.ended = this.run(pipes).catch((error: NodeJS.ErrnoException) => {
      launch.onCannotStart(`cannot start ${launch.argv[0]}: ${error.code ?? error.message}`);
      this.exitCode = error.code === 'ENOENT' ? NOT_FOUND : CANNOT_RUN;
      this.exitedAt = clock.now();
      return this.exitCode;
    });
  }

  get hasStarted(): boolean {
    return this.pid !== undefined;
  }

  pause(): void {
    if (this.exitCode !== undefined && !this.stopWaiting && this.bytesSinceExit < MAX_LAST_BYTES) return;
    for (const stream of STREAMS) this.readers[stream]?.pause();
  }

  resume(): void {
    for (const stream of STREAMS) this.readers[stream]?.resume();
  }

  /** To the command alone, which may have its own plans for its workers. */
  signal(signal: NodeJS.Signals): void {
    if (this.pid !== undefined && this.exitCode === undefined) send(this.pid, signal);
  }

  signalAll(signal: NodeJS.Signals): void {
    if (this.pid !== undefined && this.exitCode === undefined) send(-this.pid, signal);
  }

  /** The command gets `signal`, and the rest SIGTERM once it has exited. SIGKILL follows after `graceMs`. */
  async stop(graceMs = 0, signal: NodeJS.Signals = 'SIGTERM'): Promise<void> {
    if (graceMs > 0) this.signal(signal);
    this.stopWaiting?.();
    // Only ever once, because the group's ID may be someone else's afterwards.
    this.stopping ??= this.endGroup(graceMs);
    await this.stopping;
    await this.ended;
  }

  private async run(pipes: Pipes | undefined): Promise<number> {
    const { readers, launch } = this;
    for (const stream of STREAMS) readers[stream] = pipes?.[stream].reader;
    let hasLeftJobs = false;
    try {
      const child = this.spawn(pipes);
      this.pid = child.pid;
      this.stdin = pipes?.stdin?.writer ?? child.stdin ?? undefined;
      const drained = STREAMS.map((stream) => {
        readers[stream] ??= child[stream];
        // Out of file descriptors, a child has no pipes.
        const reader = readers[stream]?.on('data', (chunk: Buffer) => {
          if (this.exitCode !== undefined) this.bytesSinceExit += chunk.length;
          launch.onOutput(stream, chunk);
        });
        return reader && finished(reader, { writable: false }).catch(() => {});
      });
      this.exitCode = await exitCodeOf(child);
      this.exitedAt = clock.now();
      hasLeftJobs = launch.leavesJobs === true && this.stopping === undefined;
      this.stopping ??= hasLeftJobs ? Promise.resolve() : this.endGroup(launch.graceMs);
      if (hasLeftJobs && launch.waitsForOutput) {
        await Promise.race([Promise.all(drained), new Promise<void>((end) => (this.stopWaiting = end))]);
        this.stopWaiting = undefined;
      }
      this.resume();
      await this.stopping;
      await atMost(PIPE_GRACE_MS, Promise.all(drained));
      return this.exitCode;
    } finally {
      pipes?.stdin?.close();
      for (const stream of STREAMS) {
        // A job that wrote to a closed pipe would die of SIGPIPE. The pipe closes when the job does.
        if (hasLeftJobs) readers[stream]?.removeAllListeners('data').resume();
        else readers[stream]?.destroy();
      }
    }
  }

  private spawn(pipes: Pipes | undefined): ChildProcess {
    const { argv, cwd, env, stdin } = this.launch;
    const input = pipes?.stdin?.reader ?? stdin ?? 'ignore';
    const outputs = STREAMS.map((stream) => pipes?.[stream].writer ?? 'pipe');
    let nothing: number | undefined;
    try {
      if (hiddenDescriptors.size > 0) nothing = openSync(devNull, 'r');
      const others = Array.from({ length: Math.max(0, ...hiddenDescriptors) + 1 }, (_, fd) =>
        hiddenDescriptors.has(fd) ? nothing : 'ignore',
      );
      return spawn(argv[0] as string, argv.slice(1), {
        cwd,
        env,
        detached: true,
        stdio: [input, ...outputs, ...others.slice(3)],
      });
    } finally {
      for (const fd of [input, ...outputs, nothing]) if (typeof fd === 'number') closeSync(fd);
    }
  }

  private async endGroup(graceMs: number): Promise<void> {
    const { pid } = this;
    if (pid === undefined) return;
    const deadline = clock.now() + graceMs;
    const hasTime = (): boolean => clock.now() < deadline;
    while (this.exitCode === undefined && hasTime()) await clock.sleep(POLL_MS);
    if (hasTime()) send(-pid, 'SIGTERM');
    while (send(-pid, 0) && hasTime()) await clock.sleep(POLL_MS);
    send(-pid, 'SIGKILL');
  }
}

/** Whether anyone was there to get it. */
function send(pid: number, signal: NodeJS.Signals | 0): boolean {
  return orElse(() => process.kill(pid, signal), false);
}

function exitCodeOf(child: ChildProcess): Promise<number> {
  return new Promise((resolve, reject) => {
    child
      .on('error', reject)
      .on('exit', (code, signal) => resolve(code ?? SIGNALLED + (signal ? constants.signals[signal] : 0)));
  });
}
