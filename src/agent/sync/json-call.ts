import { hash } from 'node:crypto';
import type { Stats } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { Refusal } from '../../contract/refusal.js';
import type { SyncRequest } from '../../protocol/sync.js';
import { openTo } from '../../protocol/sync-format.js';
import { yieldIfDue } from '../../support/time-slice.js';
import { checkWritable, FileRefusal, isWithin, reasonFor } from './disk.js';
import type { SyncRecord, WrittenFile } from './record.js';
import type { StagedFile, SyncFile, TreeWriter } from './writer.js';

export interface Changes {
  readonly changed: string[];
  readonly deleted: string[];
}

/** Applies a JSON call, whatever the workload has changed. It checks and stages every file before it changes any. */
export class JsonSync {
  private readonly files: SyncFile[];
  private readonly deletePaths: readonly string[];
  private readonly deleted = new Set<string>();

  constructor(
    private readonly writer: TreeWriter,
    private readonly record: SyncRecord,
    private readonly request: SyncRequest,
  ) {
    this.files = (request.files ?? []).map((file) => ({ ...file, content: Buffer.from(file.content) }));
    this.deletePaths = request.deletePaths ?? [];
  }

  /** `onChange` is called just before the tree changes, if it does. */
  async apply(onChange: () => void): Promise<Changes> {
    try {
      return await this.change(onChange);
    } catch (error) {
      if (error instanceof Refusal) throw error;
      // `stageFiles` has already named the field of its own refusals.
      if (error instanceof FileRefusal) throw refusalIn('deletePaths', error);
      throw new Refusal(409, 'parse', `a file ${reasonFor(error)}`);
    }
  }

  private async change(onChange: () => void): Promise<Changes> {
    const { writer, record, files, deleted } = this;
    const { keepPaths, sourceRevision } = this.request;
    const staying = new Set([...files.map(({ path }) => path), ...(keepPaths ?? [])]);
    const omitted = sourceRevision ? [...record.files.keys()].filter((path) => !staying.has(path)) : [];
    // To `sluice sync`, what another call does to one of its files is a change of the workload's.
    const state = keepPaths ? 'directory' : 'call';
    const written = files
      .filter(({ path }) => state === 'directory' || record.files.get(path)?.state !== 'directory')
      .map(({ path, content }): WrittenFile => ({ path, state, sha256: hash('sha256', content) }));

    this.checkOverlaps();
    await this.planDeletes(omitted);
    const staged = await this.stageFiles();
    if (staged.length + deleted.size > 0)
      await writer.deleteAll(
        [...deleted].filter((path) => !isWithin(dirname(path), deleted)),
        onChange,
      );
    const gone = new Set([...omitted, ...deleted]);
    for (const path of [...record.files.keys(), ...record.directories])
      if (isWithin(path, gone)) record.forget(path);
    if (staged.length > 0) record.writeAhead(written);
    for (const file of staged) {
      await writer.install(file);
      await yieldIfDue();
    }
    await writer.removeEmptyParents([...deleted]);
    for (const file of written) {
      const known = record.files.get(file.path);
      if (known?.sha256 !== file.sha256 || known.state !== state) record.add(file);
    }
    return { changed: staged.map(({ path }) => path), deleted: [...deleted].sort() };
  }

  private checkOverlaps(): void {
    const paths = new Set<string>();
    for (const [index, { path }] of this.files.entries()) {
      if (paths.has(path)) throw badPath(`files[${index}].path`, path, 'is listed twice');
      paths.add(path);
    }
    for (const [index, { path }] of this.files.entries()) {
      if (isWithin(dirname(path), paths))
        throw badPath(`files[${index}].path`, path, 'lies below another of the files');
    }
    for (const [index, path] of this.deletePaths.entries()) {
      if (paths.has(path)) throw badPath(`deletePaths[${index}]`, path, 'is also among the files');
    }
  }

  /** `omitted` are files of an earlier sync, which are deleted only if they still are files. */
  private async planDeletes(omitted: readonly string[]): Promise<void> {
    const { writer, deleted } = this;
    for (const [index, path] of this.deletePaths.entries()) {
      const found = writer.paths.find(path);
      if (found.path !== path && found.stats?.isSymbolicLink())
        throw badPath(`deletePaths[${index}]`, path, 'goes through a symbolic link');
      if (found.path === path && found.stats) deleted.add(path);
      await yieldIfDue();
    }
    for (const path of omitted) {
      const found = writer.paths.find(path);
      if (found.path === path && found.stats?.isFile() && !this.record.mounts.files.has(path))
        deleted.add(path);
      await yieldIfDue();
    }
    for (const path of deleted) {
      this.checkMovable(path);
      await yieldIfDue();
    }
  }

  /** Leaves out those that are already as they should be. */
  private async stageFiles(): Promise<StagedFile[]> {
    const { writer } = this;
    const { mounts } = this.record;
    const staged: StagedFile[] = [];
    for (const [index, file] of this.files.entries()) {
      const target = join(mounts.root, file.path);
      try {
        const existing = writer.checkTarget(file.path, this.deleted);
        if (existing?.isFile() && (await isUpToDate(target, existing, file))) continue;
        const isMounted = mounts.files.has(file.path);
        if (isMounted) checkWritable(file.path, target);
        else this.checkMovable(file.path);
        // A `chmod` of a mounted file could fail after other files have changed.
        const kept = existing?.isFile() && !isMounted ? existing : undefined;
        staged.push(writer.stage(file, kept && kept.mode & (~0o777 | openTo(file.mode ?? 0o777))));
      } catch (error) {
        throw error instanceof FileRefusal ? refusalIn(`files[${index}].path`, error) : error;
      }
      await yieldIfDue();
    }
    return staged;
  }

  /** Whether a rename can put something at `whole`, or take away what is there. */
  private checkMovable(whole: string): void {
    const { mounts } = this.record;
    const { path, stats } = this.writer.paths.find(whole);
    const mount = mounts.within(path);
    if (mount) throw new FileRefusal(mount, 'is a mount point, so it cannot be removed');
    checkWritable(path, join(mounts.root, dirname(path)));
    if (stats?.isDirectory()) checkWritable(path, join(mounts.root, path));
  }
}

async function isUpToDate(
  target: string,
  stats: Stats,
  { content, mode = 0o777 }: SyncFile,
): Promise<boolean> {
  if (stats.size !== content.length || (stats.mode & 0o777 & ~openTo(mode)) !== 0) return false;
  return (await readFile(target).catch(() => undefined))?.equals(content) === true;
}

function refusalIn(field: string, { code, message }: FileRefusal): Refusal {
  return new Refusal(code, 'parse', `${field}: ${message}`);
}

function badPath(field: string, path: string, reason: string): Refusal {
  return refusalIn(field, new FileRefusal(path, reason, 400));
}
