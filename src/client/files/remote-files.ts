import { Readable } from 'node:stream';
import type { FileInfo } from '../../protocol/files.js';
import { type FileCalls, octal } from './calls.js';
import { listDirectory, statFile } from './entries.js';
import type { CopyOptions, FileContent, FileOptions, ReadOptions, WriteOptions } from './options.js';
import { readFile } from './read.js';
import { type Chunks, writeFile } from './write.js';

/**
 * The files in an agent's working directory. A path is relative to that, or absolute and inside it.
 * A missing file is a `SluiceError` with the status 404 and no `step`. Where files are not served, the status is 501.
 */
export class RemoteFiles {
  constructor(private readonly calls: FileCalls) {}

  /** The working directory's absolute path. */
  root({ signal }: FileOptions = {}): Promise<string> {
    return this.calls.root(signal);
  }

  /** With `follow: false`, it describes a link itself. */
  stat(path: string, { follow = true, signal }: FileOptions & { follow?: boolean } = {}): Promise<FileInfo> {
    return statFile(this.calls, path, follow, signal);
  }

  /** In the order of their names' bytes. A link is not followed. */
  list(path: string, { signal }: FileOptions = {}): AsyncGenerator<FileInfo> {
    return listDirectory(this.calls, path, signal);
  }

  /** A `start` past the end gives no bytes. */
  read(path: string, options: ReadOptions = {}): Promise<FileContent> {
    return readFile(this.calls, path, options);
  }

  /** Whole or not at all, and with its directories. */
  async write(
    path: string,
    content: Uint8Array | string | Chunks,
    options: WriteOptions = {},
  ): Promise<{ etag: string }> {
    const { signal } = options;
    // A stream that is silent would not notice the signal.
    const abort = (): void => void (content instanceof Readable && content.destroy(signal?.reason));
    signal?.addEventListener('abort', abort);
    const chunks = typeof content === 'string' || content instanceof Uint8Array ? [content] : content;
    try {
      return await writeFile(this.calls, path, chunks, options);
    } finally {
      signal?.removeEventListener('abort', abort);
    }
  }

  /** A file, a link or an empty directory. With `recursive`, a tree. */
  async remove(
    path: string,
    { recursive, signal }: FileOptions & { recursive?: boolean } = {},
  ): Promise<void> {
    await this.calls.change(path, { recursive }, { method: 'DELETE', signal });
  }

  /** With its parents. One that exists is left as it is. */
  async makeDirectory(
    path: string,
    { mode, signal }: Pick<WriteOptions, 'mode' | 'signal'> = {},
  ): Promise<{ created: boolean }> {
    const { statusCode } = await this.calls.change(path, { op: 'mkdir', mode: octal(mode) }, { signal });
    return { created: statusCode === 201 };
  }

  /** `target` must be relative, and stay inside the working directory. */
  async makeLink(path: string, target: string, { signal }: FileOptions = {}): Promise<void> {
    await this.calls.change(path, { op: 'symlink', target }, { signal });
  }

  async setAttributes(
    path: string,
    options: Pick<WriteOptions, 'mode' | 'signal'> & { modified?: Date | string | undefined },
  ): Promise<void> {
    const { mode, modified, signal } = options;
    const time = modified instanceof Date ? modified.toISOString() : modified;
    await this.calls.change(path, { op: 'attributes', mode: octal(mode), modified: time }, { signal });
  }

  /** Without `replace`, the status is 409 if `to` exists. */
  async rename(
    from: string,
    to: string,
    { replace, signal }: FileOptions & { replace?: boolean } = {},
  ): Promise<void> {
    const query = { op: 'rename', to: await this.calls.relative(to, signal), replace };
    await this.calls.change(from, query, { signal });
  }

  /** Copies a file or a tree, as `cp -r` does. What can be copied is, and it then rejects if anything could not. */
  async upload(localPath: string, remotePath: string, options: CopyOptions = {}): Promise<void> {
    const { copy, local, remote } = await this.sides(options);
    await copy(local, localPath, remote, remotePath, options);
  }

  /** The same, the other way. Whatever the workload answers, nothing is written outside `localPath`. */
  async download(remotePath: string, localPath: string, options: CopyOptions = {}): Promise<void> {
    const { copy, local, remote } = await this.sides(options);
    await copy(remote, remotePath, local, localPath, options);
  }

  private async sides({ onWarning }: CopyOptions) {
    const [{ copy, remoteSide }, { localSide }] = await Promise.all([
      import('./copy.js'),
      import('./local.js'),
    ]);
    return { copy, local: localSide, remote: remoteSide(new RemoteFiles(this.calls.pinned(onWarning))) };
  }
}
