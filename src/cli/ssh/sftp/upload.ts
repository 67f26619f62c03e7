import { once } from 'node:events';
import { PassThrough } from 'node:stream';
import type { RemoteFiles } from '../../../client/files/remote-files.js';
import type { FileInfo } from '../../../protocol/files.js';
import { type Changes, modeAndTimeOf } from './attributes.js';
import { Download } from './download.js';
import { SftpError, STATUS } from './status.js';

const PIECE_BYTES = 256 * 1024;
const NEW_MODE = 0o644;

export interface Opening {
  readonly path: string;
  /** The file as it is, if there is one. */
  readonly old: FileInfo | undefined;
  /** For a new file. */
  readonly mode: number | undefined;
  readonly truncates: boolean;
  readonly appends: boolean;
  readonly isExclusive: boolean;
}

/**
 * A file that is open for writing. Its new content goes out in order, in one call that ends at the close.
 * Where the writes leave a part of the old content, that is read and sent back. scp never truncates at the open.
 */
export class Upload {
  private readonly body = new PassThrough({ highWaterMark: PIECE_BYTES });
  private readonly cancel = new AbortController();
  private readonly oldContent: Download;
  private written: Promise<unknown> | undefined;
  /** How many bytes have gone out, how many of the old ones count, and how long the file is by now. */
  private position = 0;
  private keptBytes: number;
  private size: number;
  private changes: ReturnType<typeof modeAndTimeOf>;

  constructor(
    private readonly files: RemoteFiles,
    private readonly opening: Opening,
  ) {
    const { path, old, truncates } = opening;
    this.keptBytes = old && !truncates ? old.size : 0;
    this.size = this.keptBytes;
    this.oldContent = new Download(files, path, this.cancel.signal, old?.etag);
    this.body.on('error', () => {});
  }

  /** The file as it will be. */
  get info(): Omit<FileInfo, 'name'> {
    const { old, mode = NEW_MODE } = this.opening;
    return {
      type: 'file',
      size: this.size,
      mode: old?.mode ?? mode,
      modified: new Date().toISOString(),
      ...this.changes,
    };
  }

  write(offset: number, bytes: Buffer): Promise<void> {
    return this.orDiscard(async () => {
      const start = this.opening.appends ? this.size : offset;
      await this.fillTo(start);
      await this.send(bytes);
      this.size = Math.max(this.size, this.position);
    });
  }

  change(changes: Changes): Promise<void> {
    return this.orDiscard(async () => {
      const { size = this.size } = changes;
      if (size < this.position) throw this.outOfOrder();
      this.size = size;
      this.keptBytes = Math.min(this.keptBytes, size);
      const more = modeAndTimeOf(changes);
      if (more) this.changes = { ...this.changes, ...more };
    });
  }

  /** Only now does the file appear. */
  commit(): Promise<void> {
    const { path, old } = this.opening;
    return this.orDiscard(async () => {
      const isUnchanged = !this.written && this.size === old?.size && this.keptBytes === this.size;
      if (!isUnchanged) {
        await this.fillTo(this.size);
        this.body.end();
        await this.start();
      }
      this.oldContent.close();
      if (this.changes) await this.files.setAttributes(path, { ...this.changes, signal: this.cancel.signal });
    });
  }

  /** Leaves the old file. Each later request fails for the same reason. */
  discard(reason: unknown): void {
    this.cancel.abort(reason);
    this.body.destroy(new Error('the upload was given up'));
    this.oldContent.close();
  }

  private async orDiscard(step: () => Promise<void>): Promise<void> {
    const { signal } = this.cancel;
    signal.throwIfAborted();
    await step().catch((error: unknown) => {
      this.discard(error);
      throw signal.reason;
    });
  }

  /** With the old content as far as there is any, and then with zeros. */
  private async fillTo(end: number): Promise<void> {
    if (end < this.position) throw this.outOfOrder();
    while (this.position < end) {
      const length = Math.min(PIECE_BYTES, end - this.position);
      const oldLength = Math.min(length, this.keptBytes - this.position);
      const piece =
        oldLength > 0 ? await this.oldContent.read(this.position, oldLength) : Buffer.alloc(length);
      if (piece.length === 0)
        throw new SftpError(STATUS.failure, `${this.opening.path} is shorter than it was`);
      await this.send(piece, oldLength > 0);
    }
  }

  private async send(bytes: Buffer, isOld = false): Promise<void> {
    this.start(isOld);
    this.position += bytes.length;
    if (!this.body.write(bytes)) await once(this.body, 'drain', { signal: this.cancel.signal });
  }

  /** Content that begins with the old must not replace what someone else has added meanwhile. */
  private start(buildsOnOld = false): Promise<unknown> {
    const { path, old, mode, isExclusive } = this.opening;
    if (this.written) return this.written;
    this.written = this.files.write(path, this.body, {
      mode: old ? undefined : mode,
      ifMatch: buildsOnOld ? old?.etag : undefined,
      ifNoneMatch: isExclusive ? '*' : undefined,
      signal: this.cancel.signal,
    });
    this.written.catch((error: unknown) => this.discard(error));
    return this.written;
  }

  private outOfOrder(): SftpError {
    const problem = `${this.opening.path} was left as it was: SFTP writes a file from its start to its end`;
    return new SftpError(STATUS.unsupported, `${problem}, and cannot go back in it`);
  }
}
