import { clock } from '../../support/clock.js';
import type { Stream } from '../process/pipes.js';
import { LogBuffer } from './buffer.js';
import { Mirror } from './mirror.js';
import { LogTimes } from './times.js';

const LOG_BYTES = 4 * 1024 * 1024;
const NEWLINE = 0x0a;

/** Where the command's output goes: to the log that callers read, and to the container's own. */
export class Output {
  readonly log = new LogBuffer(LOG_BYTES);
  readonly times = new LogTimes();
  readonly mirrors = { stdout: new Mirror(process.stdout), stderr: new Mirror(process.stderr) };
  private readonly isMidLine = { log: false, stdout: false, stderr: false };

  write(stream: Stream, chunk: Buffer): void {
    this.append(chunk);
    this.mirrors[stream].write(chunk);
    this.isMidLine.log = this.isMidLine[stream] = chunk.at(-1) !== NEWLINE;
  }

  /** A line from the agent itself, marked as such. */
  note(message: string): void {
    const line = (isMidLine: boolean): Buffer => Buffer.from(`${isMidLine ? '\n' : ''}[sluice] ${message}\n`);
    this.append(line(this.isMidLine.log));
    this.mirrors.stderr.write(line(this.isMidLine.stderr));
    this.isMidLine.log = this.isMidLine.stderr = false;
  }

  async flushed(): Promise<void> {
    await Promise.all([this.mirrors.stdout.writing, this.mirrors.stderr.writing]);
  }

  private append(chunk: Buffer): void {
    this.times.mark(this.log.end, clock.wallTime(), this.log.start);
    this.log.append(chunk);
  }
}
