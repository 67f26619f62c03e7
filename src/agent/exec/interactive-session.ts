import { accessSync, constants } from 'node:fs';
import { delimiter, resolve } from 'node:path';
import type { WebSocket } from 'ws';
import { field, jsonIn } from '../../contract/dot-path.js';
import { messageOf } from '../../contract/refusal.js';
import { CHANNEL, type ExecEnding, statusOf } from '../../protocol/channels.js';
import { CLOSE } from '../../protocol/tunnel.js';
import { clock } from '../../support/clock.js';
import type { Command } from '../process/command.js';
import type { Stream } from '../process/pipes.js';
import { ProcessGroup, type SpawnOptions } from '../process/process-group.js';
import { type SpawnPty, Terminal } from '../process/terminal.js';

const HIGH_WATER_BYTES = 256 * 1024;
const PROBE_MS = 1000;
const MAX_TERMINAL_SIDE = 65_535;

export interface InteractiveStart {
  readonly argv: readonly string[];
  readonly stdin: boolean;
  readonly workdir: string;
  /** Given if the command is to have a terminal. */
  readonly spawnPty: SpawnPty | undefined;
}

/** One command, whose streams are the channels of a WebSocket. If that goes first, all that the command started is ended. */
export class InteractiveSession {
  readonly done: Promise<void>;
  private command: Command | undefined;
  private unsent = 0;

  constructor(
    private readonly webSocket: WebSocket,
    private readonly start: InteractiveStart,
    cwd: string,
    env: NodeJS.ProcessEnv,
  ) {
    // While stdin is held back nothing is read, so only a write can show that the caller has gone.
    const prober = clock.setInterval(
      () => webSocket.isPaused && this.unsent === 0 && webSocket.ping(),
      PROBE_MS,
    );
    webSocket
      .on('message', (message) => this.receive(message as Buffer))
      .on('error', () => this.command?.stop())
      .on('close', () => {
        clock.clear(prober);
        this.command?.stop();
      });
    this.done = this.run(cwd, env).then(
      (exitCode) => this.end({ exitCode }),
      (error: unknown) => this.end({ failure: `cannot start ${start.argv[0]}: ${messageOf(error)}` }),
    );
  }

  async stop(): Promise<void> {
    this.end({ failure: 'the command was ended because the agent is stopping' });
    await this.command?.stop();
  }

  private async run(cwd: string, env: NodeJS.ProcessEnv): Promise<number> {
    const { argv, stdin, spawnPty } = this.start;
    const launch: SpawnOptions = {
      argv,
      cwd,
      env,
      graceMs: 0,
      leavesJobs: true,
      stdin: stdin ? 'pipe' : undefined,
      onOutput: (stream, chunk) => this.send(stream, chunk),
      onCannotStart: (message) =>
        spawnPty
          ? this.send('stdout', Buffer.from(`${message}\r\n`))
          : this.send('stderr', Buffer.from(`${message}\n`)),
    };
    // On a terminal, a program that is not there would look like one that exits with 1.
    const command = spawnPty && canRun(launch) ? new Terminal(spawnPty, launch) : new ProcessGroup(launch);
    this.command = command;
    const resume = (): void => this.webSocket.resume();
    // A command may close its stdin and go on.
    command.stdin?.on('error', resume).on('close', resume).on('drain', resume);
    return command.ended;
  }

  private receive(message: Buffer): void {
    const [channel, first] = message;
    const stdin = this.start.stdin && this.command?.stdin?.writable ? this.command.stdin : undefined;
    if (channel === CHANNEL.resize) this.resize(jsonIn(message.toString('utf8', 1)));
    else if (channel === CHANNEL.stdin && stdin?.write(message.subarray(1)) === false) this.webSocket.pause();
    else if (channel === CHANNEL.close && first === CHANNEL.stdin) stdin?.end(() => this.webSocket.resume());
  }

  private resize(size: unknown): void {
    const columns = field(size, 'Width') ?? field(size, 'width');
    const rows = field(size, 'Height') ?? field(size, 'height');
    if (isSide(columns) && isSide(rows)) this.command?.resize?.(columns, rows);
  }

  private send(stream: Stream, chunk: Buffer): void {
    const { webSocket } = this;
    if (webSocket.readyState !== webSocket.OPEN) return;
    this.unsent++;
    const message = Buffer.concat([Buffer.of(CHANNEL[stream]), chunk]);
    webSocket.send(message, () => --this.unsent === 0 && this.command?.resume());
    if (webSocket.bufferedAmount >= HIGH_WATER_BYTES) this.command?.pause();
  }

  private end(ending: ExecEnding): void {
    const { webSocket } = this;
    if (webSocket.readyState !== webSocket.OPEN) return;
    webSocket.send(Buffer.concat([Buffer.of(CHANNEL.status), Buffer.from(statusOf(ending))]));
    webSocket.close(CLOSE.normal);
    // The caller's own close may lie behind input that no one wants now.
    webSocket.removeAllListeners('message').resume();
    this.command?.stdin?.destroy();
  }
}

function isSide(value: unknown): value is number {
  return Number.isInteger(value) && Number(value) > 0 && Number(value) <= MAX_TERMINAL_SIDE;
}

/** As execvp(3) looks for a program. */
function canRun({ argv: [program = ''], cwd, env }: SpawnOptions): boolean {
  const directories = program.includes('/') ? [''] : (env.PATH ?? '/usr/bin:/bin').split(delimiter);
  return directories.some((directory) => {
    try {
      accessSync(resolve(cwd, directory, program), constants.X_OK);
      return true;
    } catch {
      return false;
    }
  });
}
