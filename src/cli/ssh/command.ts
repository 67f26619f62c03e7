import { once } from 'node:events';
import { constants } from 'node:os';
import type { Readable, Writable } from 'node:stream';
import type { ServerChannel } from 'ssh2';
import type { RemoteCommand } from '../../client/spawn.js';
import { atMost } from '../../support/deadline.js';
import { isMangled, type Link, lineOf } from './link.js';
import {
  greetingIn,
  hangUpArgv,
  killArgv,
  type Login,
  loginArgv,
  loginScript,
  type ProcessId,
} from './scripts.js';
import type { Workload } from './workload.js';

/** As ssh reports a failure of its own. */
const FAILED = 255;
/** How long a command has to end by itself after ssh has left. The agent then ends all that it started. */
const EXIT_MS = 2000;
/** The same, with the call that tells it. */
const HANG_UP_MS = 4500;
const MAX_GREETING_BYTES = 4096;

/** A shell or a command, joined to its channel. */
export class SshCommand {
  private readonly cancel = new AbortController();
  private readonly leaving = new AbortController();
  private remote: RemoteCommand | undefined;
  private process: ProcessId | undefined;
  private hasExited = false;
  private isOutputEnded = false;

  constructor(
    private readonly channel: ServerChannel,
    private login: Login,
    private readonly link: Link,
    private readonly workload: Workload,
  ) {}

  get channelId(): number {
    return (this.channel.incoming as { id: number }).id;
  }

  /** `closed` is aborted when the channel or the connection is gone. */
  async run(closed: AbortSignal): Promise<void> {
    const { channel, link } = this;
    closed.addEventListener('abort', () => this.leaving.abort());
    const hungUp = once(this.leaving.signal, 'abort').then(() => this.hangUp());
    const exitCode = await this.relay().catch(async (error: unknown) => {
      const line = lineOf(error, this.login.terminal !== undefined);
      if (!this.leaving.signal.aborted) await link.send(channel, channel.stderr, Buffer.from(line));
      return FAILED;
    });
    this.hasExited = true;
    channel.exit(exitCode);
    channel.unpipe().resume().end();
    if (this.leaving.signal.aborted) await hungUp;
    this.cancel.abort();
  }

  resize(columns: number, rows: number): void {
    if (!this.login.terminal || columns === 0 || rows === 0) return;
    this.login = { ...this.login, terminal: { columns, rows } };
    this.remote?.resize(columns, rows);
  }

  /** `name` has no `SIG`. */
  kill(name: string): void {
    const { remote, process } = this;
    if (!process || this.hasExited || !Object.hasOwn(constants.signals, `SIG${name}`)) return;
    if (remote?.id) remote.kill(`SIG${name}` as NodeJS.Signals);
    else this.runBeside(killArgv(process, name)).catch((error: unknown) => this.link.tell(error));
  }

  /** As with a closed pipe, the command runs on until it writes again. */
  endOutput(): void {
    this.isOutputEnded = true;
  }

  private async relay(): Promise<number> {
    const { channel, workload, login } = this;
    const onWarning = (message: string): void => this.link.tell(message);
    const tty = login.terminal !== undefined;
    if (isMangled(login.line ?? '')) throw new Error("the command's line is not UTF-8");
    const remote = await workload.client.spawn(workload.ref, loginArgv(login), {
      stdin: true,
      tty,
      size: login.terminal,
      // As under sshd, `a & b &` gives all the output of both.
      waitsForOutput: true,
      signal: this.cancel.signal,
      onWarning,
    });
    this.remote = remote;
    const greet = (process: ProcessId): void => {
      this.process = process;
      remote.stdin.write(loginScript(this.login));
      // As under sshd, a terminal has no end of input.
      channel.pipe(remote.stdin, { end: !tty });
    };
    await Promise.all([
      this.pass(afterGreeting(remote.stdout, greet), channel),
      this.pass(remote.stderr, channel.stderr),
    ]);
    return remote.exited;
  }

  /** Reads to the end also when ssh no longer does, since the command's exit lies behind its output. */
  private async pass(from: AsyncIterable<Buffer>, to: Writable): Promise<void> {
    const { channel, link, leaving } = this;
    for await (const chunk of from) {
      if (to === channel && this.isOutputEnded) leaving.abort();
      if (!leaving.signal.aborted) await link.send(channel, to, chunk);
    }
  }

  /** Ending the call would end a server that the command left in the background, or, with no agent, nothing. */
  private async hangUp(): Promise<void> {
    const { remote, process } = this;
    if (remote && process && !this.hasExited) {
      const ending = this.runBeside(hangUpArgv(process)).then(() => atMost(EXIT_MS, remote.exited));
      await atMost(HANG_UP_MS, Promise.allSettled([ending]));
    }
    this.cancel.abort();
  }

  private async runBeside(argv: readonly string[]): Promise<void> {
    const { client, ref } = this.workload;
    const other = await client.spawn(ref, argv, { signal: this.cancel.signal });
    other.stdout.resume();
    other.stderr.resume();
    if ((await other.exited) !== 0) throw new Error('the command could not be signalled');
  }
}

/** The output without the greeting. Whatever comes in its place is an error's text, and is passed on. */
async function* afterGreeting(stdout: Readable, greet: (process: ProcessId) => void): AsyncGenerator<Buffer> {
  let first: Buffer | undefined = Buffer.alloc(0);
  for await (const chunk of stdout as AsyncIterable<Buffer>) {
    if (!first) {
      yield chunk;
      continue;
    }
    if (first.length > MAX_GREETING_BYTES) throw new Error("the workload's sh did not start");
    first = Buffer.concat([first, chunk]);
    const greeting = greetingIn(first.subarray(0, MAX_GREETING_BYTES));
    if (!greeting) continue;
    greet(greeting.process);
    yield Buffer.concat([greeting.rest, first.subarray(MAX_GREETING_BYTES)]);
    first = undefined;
  }
  if (first) yield first;
}
