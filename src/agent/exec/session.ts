import { MAX_OUTPUT_BYTES, MAX_TIMEOUT_SECONDS } from '../../contract/exec.js';
import type { AgentStart } from '../../protocol/exec.js';
import type { ExecResult, ExecState } from '../../protocol/exec-result.js';
import { clock } from '../../support/clock.js';
import { ProcessGroup } from '../process/process-group.js';
import { ExecOutput } from './output.js';

/** One command. Its output only ever grows at the end, so a poller can print what is new. */
export class Session {
  state: ExecState = 'running';
  finishedAt = Infinity;
  private readonly group: ProcessGroup;
  private readonly done: Promise<void>;
  private readonly output: ExecOutput;
  private stoppedAs: ExecState | undefined;

  constructor(
    readonly start: AgentStart,
    cwd: string,
    env: NodeJS.ProcessEnv,
  ) {
    this.output = new ExecOutput(start.maxOutputBytes || MAX_OUTPUT_BYTES);
    this.group = new ProcessGroup({
      argv: start.argv,
      cwd,
      env,
      graceMs: 0,
      onOutput: (stream, chunk) => this.output.write(stream, chunk),
      onCannotStart: (message) => this.output.write('stderr', Buffer.from(`${message}\n`)),
    });
    const timer = clock.setTimeout(
      () => this.stop('timed_out'),
      start.timeoutMs || MAX_TIMEOUT_SECONDS * 1000,
    );
    this.done = this.group.ended.then((exitCode) => {
      clock.clear(timer);
      this.output.end();
      this.finishedAt = clock.now();
      this.state = this.stoppedAs ?? (exitCode === 0 ? 'succeeded' : 'failed');
    });
  }

  async stop(as: 'canceled' | 'timed_out'): Promise<void> {
    if (this.group.exitCode === undefined) this.stoppedAs ??= as;
    await this.group.stop();
    await this.done;
  }

  result(): ExecResult {
    const { sessionID, requestID } = this.start;
    const exitCode = this.state === 'running' ? undefined : this.group.exitCode;
    return { sessionID, requestID, state: this.state, exitCode, ...this.output.result() };
  }
}
