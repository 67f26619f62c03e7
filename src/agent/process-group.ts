import { spawn } from 'node:child_process';
import { constants } from 'node:os';
import type { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { atMost } from '../support/deadline.js';

const POLL_MS = 20;
/** A process that left the group can hold the pipes open for ever. */
const PIPE_GRACE_MS = 500;
// As shells report them.
const NOT_FOUND = 127;
const CANNOT_RUN = 126;
const SIGNALLED = 128;

export interface Launch {
  readonly argv: readonly string[];
  readonly cwd: string;
  readonly env: NodeJS.ProcessEnv;
  /** How long the group has between SIGTERM and SIGKILL. */
  readonly graceMs: number;
  onOutput(stream: 'stdout' | 'stderr', chunk: Buffer): void;
}

/** A command and all that it starts. When the command ends, so does the rest of its group. */
export class ProcessGroup {
  /** The command's exit code, once the group is gone and its output read. */
  readonly ended: Promise<number>;
  /** Known as soon as the command itself has ended. */
  exitCode: number | undefined;
  private pid: number | undefined;
  private stopping: Promise<void> | undefined;

  constructor(private readonly launch: Launch) {
    this.ended = this.run().catch((error: NodeJS.ErrnoException) => {
      launch.onOutput(
        'stderr',
        Buffer.from(`cannot start ${launch.argv[0]}: ${error.code ?? error.message}\n`),
      );
      this.exitCode = error.code === 'ENOENT' ? NOT_FOUND : CANNOT_RUN;
      return this.exitCode;
    });
  }

  async stop(): Promise<void> {
    await this.signalAll();
    await this.ended;
  }

  private async run(): Promise<number> {
    const { argv, cwd, env, onOutput } = this.launch;
    const child = spawn(argv[0] as string, argv.slice(1), {
      cwd,
      env,
      detached: true,
      stdio: ['ignore', 'pipe', 'pipe'],
    });
    this.pid = child.pid;
    const closed = new Promise((resolve) => child.once('close', resolve));
    // Out of file descriptors, a child has no pipes.
    const pipes: Record<'stdout' | 'stderr', Readable | undefined> = child;
    pipes.stdout?.on('data', (chunk: Buffer) => onOutput('stdout', chunk));
    pipes.stderr?.on('data', (chunk: Buffer) => onOutput('stderr', chunk));

    this.exitCode = await new Promise<number>((resolve, reject) => {
      child
        .on('error', reject)
        .on('exit', (code, signal) => resolve(code ?? SIGNALLED + (signal ? constants.signals[signal] : 0)));
    });
    await this.signalAll();
    await atMost(PIPE_GRACE_MS, closed);
    child.stdout.destroy();
    child.stderr.destroy();
    return this.exitCode;
  }

  /** Only ever once, because the group's ID may be someone else's afterwards. */
  private signalAll(): Promise<void> {
    this.stopping ??= this.terminateThenKill();
    return this.stopping;
  }

  private async terminateThenKill(): Promise<void> {
    const deadline = performance.now() + this.launch.graceMs;
    if (this.launch.graceMs > 0) this.signal('SIGTERM');
    while (this.signal(0) && performance.now() < deadline) await sleep(POLL_MS);
    this.signal('SIGKILL');
  }

  /** Whether the group still has a member. */
  private signal(signal: NodeJS.Signals | 0): boolean {
    try {
      return this.pid !== undefined && process.kill(-this.pid, signal);
    } catch {
      return false;
    }
  }
}
