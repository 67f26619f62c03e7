import { StringDecoder } from 'node:string_decoder';
import {
  cutToBytes,
  type ExecResult,
  type ExecState,
  MAX_OUTPUT_BYTES,
  MAX_TIMEOUT_SECONDS,
} from '../contract/exec.js';
import type { AgentStart } from '../contract/exec-protocol.js';
import { ProcessGroup } from './process-group.js';

type Stream = 'stdout' | 'stderr';

/** One command. Its output only ever grows at the end, so a poller can print what is new. */
export class Session {
  state: ExecState = 'running';
  finishedAt = Infinity;
  private readonly group: ProcessGroup;
  private readonly done: Promise<void>;
  private readonly output = { stdout: '', stderr: '' };
  private readonly decoders = { stdout: new StringDecoder(), stderr: new StringDecoder() };
  private room: number;
  private truncated = false;
  private stoppedAs: ExecState | undefined;

  constructor(
    readonly start: AgentStart,
    cwd: string,
    env: NodeJS.ProcessEnv,
  ) {
    this.room = start.maxOutputBytes || MAX_OUTPUT_BYTES;
    this.group = new ProcessGroup({
      argv: start.argv,
      cwd,
      env,
      graceMs: 0,
      onOutput: (stream, chunk) => this.truncated || this.keep(stream, this.decoders[stream].write(chunk)),
    });
    const timer = setTimeout(() => this.stop('timed_out'), start.timeoutMs || MAX_TIMEOUT_SECONDS * 1000);
    this.done = this.group.ended.then((exitCode) => {
      clearTimeout(timer);
      for (const stream of ['stdout', 'stderr'] as const)
        if (!this.truncated) this.keep(stream, this.decoders[stream].end());
      this.finishedAt = performance.now();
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
    return { sessionID, requestID, state: this.state, exitCode, ...this.output, truncated: this.truncated };
  }

  private keep(stream: Stream, text: string): void {
    const kept = cutToBytes(text, this.room);
    this.output[stream] += kept;
    this.room -= Buffer.byteLength(kept);
    this.truncated = kept !== text;
  }
}
