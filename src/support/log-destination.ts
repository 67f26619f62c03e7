import { write } from 'node:fs';
import { promisify } from 'node:util';
import { clock } from './clock.js';

const [STDOUT, STDERR] = [1, 2];
const MAX_WAITING_BYTES = 16 * 1024 * 1024;
/** Lines are written in batches, since each write is a trip to another thread. */
const BATCH_MS = 10;
const NEWLINE = 0x0a;

const writeTo = promisify(write);

/** Writes lines to stdout. What it cannot write, it drops: it never blocks, throws or grows without bound. */
export class LogDestination {
  droppedLines = 0;
  /** Resolves when nothing is left to write. */
  idle: Promise<void> = Promise.resolve();
  private waiting: string[] = [];
  private waitingBytes = 0;
  private isWriting = false;
  private isMidLine = false;
  private hasWarned = false;

  write(line: string): void {
    if (this.waitingBytes + line.length > MAX_WAITING_BYTES) {
      this.drop(1, 'its reader is too slow');
      return;
    }
    this.waiting.push(line);
    this.waitingBytes += line.length;
    if (!this.isWriting) this.idle = this.writeAll();
  }

  private async writeAll(): Promise<void> {
    this.isWriting = true;
    while (this.waiting.length > 0) {
      await clock.sleep(BATCH_MS);
      const text = this.waiting.join('');
      this.waiting = [];
      await this.writeBatch(Buffer.from(text));
      this.waitingBytes -= text.length;
    }
    this.isWriting = false;
  }

  private async writeBatch(batch: Buffer): Promise<void> {
    let rest = batch;
    try {
      // What a full disk left of a line must not run into the next.
      if (this.isMidLine) await this.writeSome(Buffer.of(NEWLINE));
      while (rest.length > 0) rest = rest.subarray(await this.writeSome(rest));
    } catch (error) {
      const lines = rest.reduce((count, byte) => count + Number(byte === NEWLINE), 0);
      this.drop(lines, String((error as NodeJS.ErrnoException).code));
    }
  }

  private async writeSome(bytes: Buffer): Promise<number> {
    for (;;) {
      try {
        const { bytesWritten } = await writeTo(STDOUT, bytes);
        this.isMidLine = bytes[bytesWritten - 1] !== NEWLINE;
        return bytesWritten;
      } catch (error) {
        if ((error as NodeJS.ErrnoException).code !== 'EAGAIN') throw error;
        await clock.sleep(BATCH_MS);
      }
    }
  }

  private drop(lines: number, cause: string): void {
    this.droppedLines += lines;
    if (!this.hasWarned) write(STDERR, `warning: lines of the log are being dropped (${cause})\n`, () => {});
    this.hasWarned = true;
  }
}
