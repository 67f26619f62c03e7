import { randomUUID } from 'node:crypto';
import { Semaphore } from '../support/semaphore.js';
import type { Environment } from './environment.js';
import { LogBuffer } from './log-buffer.js';
import { ProcessGroup } from './process-group.js';

const LOG_BYTES = 4 * 1024 * 1024;
const STOP_GRACE_MS = 3000;

export interface ProcessStatus {
  attemptID: string;
  running: boolean;
  /** Of the last attempt that ended. */
  exitCode?: number;
}

/** Runs the workload's command. One that exits stays down until it is restarted. */
export class Supervisor {
  readonly log = new LogBuffer(LOG_BYTES);
  private attemptID = '';
  private group: ProcessGroup | undefined;
  private earlierExitCode: number | undefined;
  private closed = false;
  private readonly oneAtATime = new Semaphore(1);

  constructor(
    private readonly argv: readonly string[],
    private readonly workdir: string,
    private readonly environment: Environment,
  ) {}

  status(): ProcessStatus {
    const running = this.group !== undefined && this.group.exitCode === undefined;
    return { attemptID: this.attemptID, running, exitCode: this.group?.exitCode ?? this.earlierExitCode };
  }

  restart(): Promise<void> {
    return this.oneAtATime.run(async () => {
      await this.group?.stop();
      if (this.closed) return;
      this.earlierExitCode = this.group?.exitCode;
      this.attemptID = randomUUID();
      this.group = new ProcessGroup({
        argv: this.argv,
        cwd: this.workdir,
        env: this.environment.forChild(),
        graceMs: STOP_GRACE_MS,
        onOutput: (_stream, chunk) => this.log.append(chunk),
      });
    });
  }

  async close(): Promise<void> {
    this.closed = true;
    await this.group?.stop();
  }
}
