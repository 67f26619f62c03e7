import { setMaxListeners } from 'node:events';
import { basename, posix } from 'node:path';
import { messageOf } from '../../contract/refusal.js';
import { type FileInfo, leadsInside } from '../../protocol/files.js';
import { Semaphore } from '../../support/semaphore.js';
import type { CopyOptions } from './options.js';
import { isMissing, isOfOneFile, LocalProblem, type Side } from './side.js';

const FILES_AT_ONCE = 8;
const MAX_DEPTH = 64;
const ENDS_AS_DIRECTORY = process.platform === 'win32' ? /[/\\]\.?$/ : /\/\.?$/;

export function remoteSide(files: Omit<Side, 'join'>): Side {
  return Object.assign(files, { join: (directory: string, name: string) => posix.join(directory, name) });
}

/** As `cp -r`: into `target` if that is a directory, and else as `target`. */
export async function copy(from: Side, source: string, to: Side, target: string, options: CopyOptions) {
  const info = await from.stat(source, options);
  if (info.type === 'other') throw notCopied(source);
  const isTree = info.type === 'directory';
  const existing = await to.stat(target, options).catch((error: unknown) => {
    if (!isMissing(error)) throw error;
  });
  const job = new Copy(from, to, options, isTree ? undefined : info.size);
  if (existing?.type !== 'directory' && (isTree || !ENDS_AS_DIRECTORY.test(target))) {
    const { path, isDevice } = to.destination?.(target) ?? { path: target };
    return isTree ? job.tree(source, target, info) : job.file(source, path, info, isDevice);
  }
  if (!existing) await to.makeDirectory(target, options);
  // From the user's own words, and never from an answer.
  const name = basename(source);
  const isContents = ['', '.', '..'].includes(name);
  if (isContents && !isTree) throw notCopied(source);
  if (isContents) return job.tree(source, target, undefined);
  const inside = to.join(target, name);
  return isTree ? job.tree(source, inside, info) : job.file(source, inside, info);
}

function notCopied(path: string): Error {
  return new LocalProblem(path, 'is not a file, a directory or a link, or its name is not UTF-8');
}

class Copy {
  private copiedBytes = 0;
  private copiedFiles = 0;
  private failures = 0;
  private firstFailure = '';
  private readonly turns = new Semaphore(FILES_AT_ONCE);
  private readonly stop = new AbortController();
  private readonly signal: AbortSignal;

  constructor(
    private readonly from: Side,
    private readonly to: Side,
    private readonly options: CopyOptions,
    private readonly totalBytes: number | undefined,
  ) {
    this.signal = AbortSignal.any([this.stop.signal, ...(options.signal ? [options.signal] : [])]);
    setMaxListeners(0, this.signal);
  }

  async file(source: string, target: string, { mode }: FileInfo, isDevice?: boolean): Promise<void> {
    const { signal } = this;
    await this.to.write(target, this.counted(source), { mode, signal, isDevice });
    this.copiedFiles++;
    this.report();
  }

  /** With no `info`, the target is there already. */
  async tree(source: string, target: string, info: FileInfo | undefined): Promise<void> {
    await this.directory(source, target, info, 0);
    const { failures, firstFailure } = this;
    if (failures === 0) return;
    const count = failures === 1 ? '1 entry was' : `${failures} entries were`;
    throw new Error(`${count} not copied${this.options.onWarning ? '' : `: ${firstFailure}`}`);
  }

  /** The source is opened only once the target takes bytes, and closed however that ends. */
  private async *counted(source: string): AsyncGenerator<Uint8Array> {
    const { body } = await this.from.read(source, { signal: this.signal });
    for await (const chunk of body) {
      this.signal.throwIfAborted();
      yield chunk;
      this.copiedBytes += chunk.length;
      this.report();
    }
  }

  private async directory(source: string, target: string, info: FileInfo | undefined, depth: number) {
    const { from, to, signal } = this;
    if (depth > MAX_DEPTH) throw new LocalProblem(source, `lies over ${MAX_DEPTH} directories deep`);
    // Its own mode may forbid filling it.
    const isNew = info && (await to.makeDirectory(target, { mode: info.mode | 0o700, signal })).created;
    const running = new Set<Promise<void>>();
    try {
      for await (const entry of from.list(source, { signal })) {
        signal.throwIfAborted();
        const task = (): Promise<void> =>
          this.entry(source, target, entry, depth).catch((error: unknown) => this.note(error));
        if (entry.type === 'directory') await task();
        else {
          const copying = this.turns.run(task).finally(() => running.delete(copying));
          running.add(copying);
          if (running.size >= FILES_AT_ONCE) await Promise.race(running);
        }
      }
    } finally {
      await Promise.all(running);
    }
    signal.throwIfAborted();
    if (isNew && (info.mode & 0o700) !== 0o700) await to.setAttributes(target, { mode: info.mode, signal });
  }

  private async entry(sourceDirectory: string, targetDirectory: string, info: FileInfo, depth: number) {
    const source = this.from.join(sourceDirectory, info.name);
    const target = this.to.join(targetDirectory, info.name);
    if (info.type === 'directory') return this.directory(source, target, info, depth + 1);
    if (info.type === 'file') return this.file(source, target, info);
    if (info.type === 'other') throw notCopied(source);
    if (!info.target || !leadsInside(info.target, depth))
      throw new LocalProblem(source, 'is a link that is absolute, or may leave the tree that is copied');
    return this.to.makeLink(target, info.target, { signal: this.signal });
  }

  private note(error: unknown): void {
    if (this.signal.aborted || !isOfOneFile(error)) {
      this.stop.abort(error);
      return;
    }
    this.failures++;
    this.firstFailure ||= messageOf(error);
    this.options.onWarning?.(messageOf(error));
  }

  private report(): void {
    const { copiedBytes, totalBytes, copiedFiles } = this;
    this.options.onProgress?.({ copiedBytes, totalBytes, copiedFiles });
  }
}
