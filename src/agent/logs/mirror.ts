import type { Writable } from 'node:stream';
import { LogBuffer } from './buffer.js';

const MAX_BACKLOG_BYTES = 4 * 1024 * 1024;
const CHUNK_BYTES = 256 * 1024;

/** Copies output to the agent's own stdout or stderr. A reader that stalls or leaves loses output, and stops nothing. */
export class Mirror {
  /** Set while there is something left to write. */
  writing: Promise<void> | undefined;
  private readonly buffer = new LogBuffer(MAX_BACKLOG_BYTES);
  private offset = 0;

  constructor(private readonly destination: Writable) {
    destination.on('error', () => {});
  }

  write(chunk: Buffer): void {
    if (chunk.length === 0) return;
    this.buffer.append(chunk);
    this.writing ??= this.catchUp();
  }

  /** One write at a time, so that what waits is bytes in the buffer and not a queue of chunks. */
  private async catchUp(): Promise<void> {
    while (this.offset < this.buffer.end) {
      await new Promise((resolve) => this.destination.write(this.next(), resolve));
    }
    this.writing = undefined;
  }

  private next(): Buffer | string {
    const { buffer, offset } = this;
    if (offset < buffer.start) {
      this.offset = buffer.firstLine();
      return `\n[sluice] ${this.offset - offset} bytes of output were dropped, because they were not read in time\n`;
    }
    const chunk = buffer.read(offset, Math.min(buffer.end, offset + CHUNK_BYTES));
    this.offset += chunk.length;
    return chunk;
  }
}
