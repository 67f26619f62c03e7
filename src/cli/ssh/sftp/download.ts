import type { Readable } from 'node:stream';
import type { RemoteFiles } from '../../../client/files/remote-files.js';
import { SftpError, STATUS } from './status.js';

/** Reads of one version of a file. Those that follow each other share one call, so a pipeline of them costs no round trips. */
export class Download {
  private body: Readable | undefined;
  private chunks: AsyncIterator<Buffer> | undefined;
  /** What has come and was not yet asked for. It begins at `position`. */
  private rest: Buffer = Buffer.alloc(0);
  private position = 0;
  private size = Infinity;

  /** Without `etag`, the version is the one that the first read finds. */
  constructor(
    private readonly files: RemoteFiles,
    private readonly path: string,
    private readonly signal: AbortSignal,
    private etag?: string,
  ) {}

  /** Short only at the file's end. */
  async read(offset: number, length: number): Promise<Buffer> {
    if (offset >= this.size) return Buffer.alloc(0);
    if (!this.chunks || offset !== this.position) await this.open(offset);
    const parts: Buffer[] = [];
    for (const end = Math.min(offset + length, this.size); this.position < end; ) {
      if (this.rest.length === 0) this.rest = await this.nextChunk();
      const part = this.rest.subarray(0, end - this.position);
      this.rest = this.rest.subarray(part.length);
      this.position += part.length;
      parts.push(part);
    }
    return parts.length === 1 ? (parts[0] as Buffer) : Buffer.concat(parts);
  }

  async open(start: number): Promise<void> {
    this.close();
    const { body, size, etag } = await this.files.read(this.path, { start, signal: this.signal });
    this.body = body.on('error', () => {});
    this.etag ??= etag;
    if (etag !== this.etag)
      throw new SftpError(STATUS.failure, `${this.path} has changed since it was opened`);
    this.chunks = body[Symbol.asyncIterator]();
    this.position = start;
    this.size = size;
  }

  close(): void {
    this.body?.destroy();
    this.chunks = undefined;
    this.rest = Buffer.alloc(0);
  }

  private async nextChunk(): Promise<Buffer> {
    const result = await this.chunks?.next();
    if (!result || result.done)
      throw new SftpError(STATUS.failure, `the download of ${this.path} was cut short`);
    return result.value;
  }
}
