import { randomUUID } from 'node:crypto';
import { clock } from '../../support/clock.js';
import { atMost } from '../../support/deadline.js';
import { Semaphore } from '../../support/semaphore.js';
import type { Environment } from '../environment.js';
import type { Output } from '../logs/output.js';
import { ProcessGroup } from './process-group.js';

/** For what is left of the group when the command exits by itself. */
const LEFTOVER_GRACE_MS = 3000;
/** A restart waits this long, so that its answer can tell of a command that exits at once. */
const SETTLE_MS = 200;
/** The wait doubles with each exit. A run that lasts as long as the longest wait resets it. */
const BACKOFF = { firstMs: 500, maxMs: 30_000 };
const NO_PIPES =
  'the command cannot open /dev/stdout or /dev/stderr by name; that needs mkfifo on the PATH, and a writable /tmp or /dev/shm';

export interface SupervisorOptions {
  readonly restart: 'always' | 'on-failure' | 'never';
  /** The seconds that the command has to exit upon a signal. */
  readonly stopGrace: number;
  /** Whether the command reads the agent's own stdin. */
  readonly stdin?: boolean;
}

export interface RestartResult {
  /** Whether the command was started. */
  restarted: boolean;
  running: boolean;
  /** If it is not running. */
  exitCode?: number;
}

/** Runs the workload's command, passes signals on to it, and starts it again. */
export class Supervisor {
  private finish: (exitCode: number) => void = () => {};
  /** The code for the agent to exit with, once a signal has ended the command. */
  readonly finished = new Promise<number>((resolve) => {
    this.finish = resolve;
  });
  private attemptID = '';
  private group: ProcessGroup | undefined;
  private earlierExitCode: number | undefined;
  private isClosed = false;
  private isRestarting = false;
  /** An exit before this time is the command's answer to a signal. */
  private signalledUntil = 0;
  private backoffMs = BACKOFF.firstMs;
  private nextStart: NodeJS.Timeout | undefined;
  private readonly lock = new Semaphore(1);

  constructor(
    private readonly argv: readonly string[],
    private readonly workdir: string,
    private readonly environment: Environment,
    private readonly output: Output,
    private readonly options: SupervisorOptions,
  ) {}

  /** `exitCode` is that of the last attempt that ended. */
  status(): { attemptID: string; running: boolean; exitCode?: number } {
    const running = this.group !== undefined && this.group.exitCode === undefined;
    return { attemptID: this.attemptID, running, exitCode: this.group?.exitCode ?? this.earlierExitCode };
  }

  start(): ProcessGroup {
    const { output } = this;
    const startedAt = clock.now();
    this.earlierExitCode = this.group?.exitCode;
    this.attemptID = randomUUID();
    const group = new ProcessGroup({
      argv: this.argv,
      cwd: this.workdir,
      env: this.environment.forChild(),
      graceMs: LEFTOVER_GRACE_MS,
      stdin: this.options.stdin ? 'inherit' : undefined,
      onOutput: (stream, chunk) => output.write(stream, chunk),
      onCannotStart: (message) => output.note(message),
    });
    this.group = group;
    if (group.hasStarted && !group.hasRealPipes) output.note(NO_PIPES);
    group.ended.then((exitCode) => {
      if (group.hasStarted) output.note(`the command exited with code ${exitCode}`);
      if (group.exitedAt - startedAt >= BACKOFF.maxMs) this.backoffMs = BACKOFF.firstMs;
      if (group.exitedAt < this.signalledUntil) this.close(exitCode);
      else this.startLater(exitCode);
    });
    return group;
  }

  restart(): Promise<RestartResult> {
    return this.lock.run(async () => {
      if (this.isClosed) return { restarted: false, running: false };
      clock.clear(this.nextStart);
      this.backoffMs = BACKOFF.firstMs;
      this.signalledUntil = 0;
      this.isRestarting = true;
      await this.group?.stop(this.options.stopGrace * 1000);
      this.isRestarting = false;
      if (this.isClosed) return { restarted: false, running: false };
      this.output.note('restarting the command');
      const group = this.start();
      await atMost(SETTLE_MS, group.ended);
      return { restarted: group.hasStarted, running: group.exitCode === undefined, exitCode: group.exitCode };
    });
  }

  /**
   * Any signal may be the image's STOPSIGNAL, and most may also ask for a reload. Only the command knows,
   * so the agent exits if the command does.
   */
  signal(signal: NodeJS.Signals): void {
    const graceMs = this.options.stopGrace * 1000;
    const { group } = this;
    if (group === undefined || group.exitCode !== undefined) {
      const isResize = signal === 'SIGWINCH' && process.stdout.isTTY;
      const exitedOnSignal = group !== undefined && group.exitedAt < this.signalledUntil;
      if (!isResize) this.close(exitedOnSignal ? (group.exitCode ?? 0) : 0);
    } else if (signal === 'SIGTERM' || signal === 'SIGINT') {
      this.isClosed = true;
      this.signalledUntil = Infinity;
      group.stop(graceMs, signal);
    } else {
      const until = signal === 'SIGQUIT' ? Infinity : clock.now() + graceMs;
      this.signalledUntil = Math.max(this.signalledUntil, until);
      group.signal(signal);
    }
  }

  private startLater(exitCode: number): void {
    const { restart } = this.options;
    const isWanted = restart === 'always' || (restart === 'on-failure' && exitCode !== 0);
    if (!isWanted || this.isRestarting || this.isClosed) return;
    this.output.note(`restarting the command in ${this.backoffMs / 1000} s`);
    this.signalledUntil = 0;
    this.nextStart = clock.setTimeout(() => this.start(), this.backoffMs);
    this.backoffMs = Math.min(this.backoffMs * 2, BACKOFF.maxMs);
  }

  /** The command has exited, but the rest of its group may still be ending. */
  private async close(exitCode: number): Promise<void> {
    this.isClosed = true;
    clock.clear(this.nextStart);
    await this.group?.ended;
    this.finish(exitCode);
  }
}
