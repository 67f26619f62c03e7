import {
  chmodSync,
  lstatSync,
  mkdirSync,
  renameSync,
  rmSync,
  type Stats,
  unlinkSync,
  writeFileSync,
} from 'node:fs';
import { rm, rmdir } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { openTo } from '../../protocol/sync-format.js';
import { yieldIfDue } from '../../support/time-slice.js';
import { checkRemovable, emptyTree, FileRefusal, isWithin, overwrite, stagingPath } from './disk.js';
import { PathLookup } from './lookup.js';
import type { SyncRecord } from './record.js';

export interface SyncFile {
  readonly path: string;
  readonly content: Uint8Array;
  /** The sender's permission bits. */
  readonly mode?: number | undefined;
  readonly executable?: boolean;
}

/** A file that is ready to be put in its place. */
export interface StagedFile {
  readonly path: string;
  /** The file that has its contents or, for a mounted file, the contents themselves. */
  readonly source: string | Uint8Array;
  readonly mode: number | undefined;
}

/** Before the umask. */
export const newMode = ({ executable, mode = 0o777 }: SyncFile): number =>
  (executable ? 0o777 : 0o666) & openTo(mode);

/**
 * Makes one request's changes to the tree, for a batch or a JSON call. It follows no symbolic link.
 * Paths are normalized and relative. The calls block: for small files that is several times faster.
 */
export class TreeWriter {
  readonly paths: PathLookup;
  /** One on each volume, since a rename cannot cross mounts. */
  private readonly stagingDirectories = new Map<string, string>();
  private stagedCount = 0;

  constructor(
    private readonly root: string,
    private readonly record: SyncRecord,
  ) {
    this.paths = new PathLookup(root);
  }

  /** Refuses a path that cannot take a file once `deleted` has gone. Gives what the file would replace. */
  checkTarget(path: string, deleted: ReadonlySet<string> = new Set()): Stats | undefined {
    const { path: found, stats } = this.paths.find(path);
    if (!stats || isWithin(found, deleted)) return undefined;
    if (stats.isSymbolicLink())
      throw new FileRefusal(
        path,
        `${found === path ? 'is' : 'goes through'} a symbolic link in the workload`,
        400,
      );
    if (found !== path) throw new FileRefusal(path, `lies below the file "${found}"`);
    if (!stats.isDirectory()) return stats;
    if (this.record.mounts.within(path) || !emptyTree(this.root, path, deleted))
      throw new FileRefusal(path, 'is a directory in the workload');
    return undefined;
  }

  /** Leaves the tree as it is. `mode` is for a file that replaces another. `upload` is a file that has the contents. */
  stage(file: SyncFile, mode: number | undefined, upload?: string): StagedFile {
    const { path, content } = file;
    if (this.record.mounts.files.has(path)) return { path, source: upload ?? content, mode };
    const source = upload ?? this.nextStagingPath(path);
    try {
      if (!upload) writeFileSync(source, content, { flag: 'wx', mode: newMode(file) });
      if (mode !== undefined) chmodSync(source, mode);
    } catch (error) {
      // On a full disk, a smaller file may still fit.
      rmSync(source, { force: true });
      throw error;
    }
    return { path, source, mode };
  }

  async install({ path, source, mode }: StagedFile): Promise<void> {
    const target = this.at(path);
    if (typeof source !== 'string' || this.record.mounts.files.has(path)) {
      if (mode !== undefined && mode !== lstatSync(target).mode) chmodSync(target, mode);
      return overwrite(target, source);
    }
    if (this.makeParents(path)?.isDirectory()) {
      for (const directory of emptyTree(this.root, path)?.reverse() ?? []) await rmdir(this.at(directory));
      this.paths.clear();
    }
    renameSync(source, target);
  }

  /** Unlike `deleteAll`, it needs no free space. */
  deleteFile(path: string): void {
    unlinkSync(this.at(path));
  }

  /**
   * Deletes all or none, by moving them aside. Overlayfs moves no directory of the image, so those are
   * checked throughout and then removed. `onCommit` is called once there is no way back.
   */
  async deleteAll(paths: readonly string[], onCommit: () => void): Promise<void> {
    const moved = new Map<string, string>();
    try {
      for (const path of paths) {
        const aside = this.nextStagingPath(path);
        try {
          renameSync(this.at(path), aside);
          moved.set(path, aside);
        } catch (error) {
          if ((error as NodeJS.ErrnoException).code !== 'EXDEV') throw error;
          await checkRemovable(this.root, path);
        }
        await yieldIfDue();
      }
    } catch (error) {
      for (const [path, aside] of moved) renameSync(aside, this.at(path));
      throw error;
    }
    onCommit();
    this.paths.clear();
    for (const path of paths) if (!moved.has(path)) await rm(this.at(path), { recursive: true });
  }

  /** Removes the directories that a sync made, and that deleting `deleted` has left empty. */
  async removeEmptyParents(deleted: readonly string[]): Promise<void> {
    const parents = [...new Set(deleted.flatMap(parentsOf))].filter((path) =>
      this.record.directories.has(path),
    );
    for (const path of parents.sort((a, b) => b.length - a.length)) {
      await rmdir(this.at(path)).then(
        () => this.record.forget(path),
        () => {},
      );
    }
    this.paths.clear();
  }

  async close(): Promise<void> {
    for (const directory of this.stagingDirectories.values())
      await rm(directory, { recursive: true }).catch(() => {});
  }

  /** Gives what is at `path` itself. */
  private makeParents(path: string): Stats | undefined {
    const found = this.paths.find(path);
    if (found.path === path) return found.stats;
    this.record.addDirectory(found.path);
    mkdirSync(this.at(found.path));
    return this.makeParents(path);
  }

  private nextStagingPath(path: string): string {
    const volume = this.record.mounts.stagingFor(path);
    const directory = this.stagingDirectories.get(volume) ?? stagingPath(volume);
    if (!this.stagingDirectories.has(volume)) mkdirSync(directory, 0o700);
    this.stagingDirectories.set(volume, directory);
    return join(directory, `${this.stagedCount++}`);
  }

  private at(path: string): string {
    return `${this.root}/${path}`;
  }
}

function parentsOf(path: string): string[] {
  const parent = dirname(path);
  return parent === '.' ? [] : [parent, ...parentsOf(parent)];
}
