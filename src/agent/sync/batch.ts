import { hash } from 'node:crypto';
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
import { dirname } from 'node:path';
import { Refusal } from '../../contract/refusal.js';
import type { Batch } from '../../protocol/sync.js';
import {
  conflictOver,
  isExecutable,
  isReplaceable,
  openTo,
  type RefusedFile,
} from '../../protocol/sync-format.js';
import { yieldIfDue } from '../../support/time-slice.js';
import { overwrite, reasonFor, removeEmptied, removeIfHollow, stagingIn } from './disk.js';
import { entryOf, type FileHashes } from './hashes.js';
import type { SyncRecord, Written } from './record.js';
import type { Uploads } from './uploads.js';

type File = Batch['files'][number];

/** Why one file is left as it is. */
export class FileRefusal extends Error implements RefusedFile {
  constructor(
    readonly path: string,
    readonly reason: string,
    readonly code: 400 | 409 = 409,
  ) {
    super(`"${path}" ${reason}`);
  }
}

/**
 * Applies one batch, file by file. No symbolic link is ever followed.
 * The calls block, because for small files that is several times faster than the thread pool.
 */
export class BatchWriter {
  private readonly checkedDirectories = new Set(['.']);
  private readonly refused: FileRefusal[] = [];
  private readonly stagings = new Map<string, string>();

  constructor(
    private readonly root: string,
    private readonly record: SyncRecord,
    private readonly hashes: FileHashes,
    private readonly uploads: Uploads,
    private readonly batch: Batch,
  ) {}

  /** A file that is refused does not stop the rest. */
  async apply(): Promise<FileRefusal[]> {
    for (const { path, sha256, mode, stamp } of this.batch.adopt ?? []) {
      this.record.add({ path, state: 'directory', sha256, mode });
      this.hashes.stamp(path, sha256, stamp);
    }
    await this.deleteFiles();
    try {
      await this.writeFiles();
    } finally {
      for (const staging of this.stagings.values()) rmSync(staging, { recursive: true, force: true });
    }
    return this.refused;
  }

  private async deleteFiles(): Promise<void> {
    const { record, root, batch } = this;
    const deleted: string[] = [];
    for (const path of batch.deletePaths) {
      if ((record.files.get(path)?.state ?? 'call') === 'call') continue;
      await this.attempt(path, async () => {
        const [file] = await this.hashes.describe([path]);
        if (file) {
          const entry = entryOf(file, record);
          if (!batch.force && !isReplaceable(entry))
            throw new FileRefusal(path, conflictOver(entry, 'deletes').reason);
          unlinkSync(`${root}/${path}`);
          deleted.push(path);
        }
        record.forget(path);
      });
    }
    for (const path of await removeEmptied(root, deleted, (each) => record.directories.has(each)))
      record.forget(path);
  }

  private async writeFiles(): Promise<void> {
    const { files } = this.batch;
    const whole = new Map<File, Written>();
    for (const file of files) if (!file.part) whole.set(file, writtenAs(file, hash('sha256', file.content)));
    this.record.announce([...whole.values()]);
    for (const file of files) {
      await this.attempt(file.path, async () => {
        const written = whole.get(file);
        if (written) await this.install(file, written);
        else if (file.part) await this.writePart(file, file.part);
      });
    }
  }

  private async attempt(path: string, change: () => Promise<void>): Promise<void> {
    try {
      await change();
    } catch (error) {
      if (error instanceof Refusal) throw error;
      this.refused.push(error instanceof FileRefusal ? error : new FileRefusal(path, reasonFor(error)));
    }
    await yieldIfDue();
  }

  private async writePart(file: File, part: NonNullable<File['part']>): Promise<void> {
    // So that the sender learns of an obstacle before it has sent the rest.
    if (part.offset === 0) this.makeRoom(file.path);
    const directory = this.record.mounts.stagingFor(file.path);
    const draft = this.uploads.add(part, file.content, { directory, mode: newMode(file) });
    if (!draft) return;
    try {
      const written = writtenAs(file, draft.sha256);
      this.record.announce([written]);
      await this.install(file, written, draft.file);
    } finally {
      rmSync(draft.file, { force: true });
    }
  }

  /** `uploaded` is the file that has the contents, if they came in parts. */
  private async install(file: File, written: Written, uploaded?: string): Promise<void> {
    const { path, content } = file;
    const target = `${this.root}/${path}`;
    const existing = this.makeRoom(path);
    if (existing && !this.batch.force) {
      const entry = entryOf(await this.hashes.stateOf(path, existing), this.record);
      if (entry.sha256 !== written.sha256 && !isReplaceable(entry))
        throw new FileRefusal(path, conflictOver(entry, 'overwrites').reason);
    }
    const mode = existing && this.modeOver(existing, file);
    if (this.record.mounts.files.has(path)) {
      if (mode !== undefined && mode !== existing?.mode) chmodSync(target, mode);
      await overwrite(target, uploaded ?? content);
    } else {
      const draft = uploaded ?? this.draftOf(file);
      try {
        if (!uploaded) writeFileSync(draft, content, { flag: 'wx', mode: newMode(file) });
        if (mode !== undefined) chmodSync(draft, mode);
        renameSync(draft, target);
      } catch (error) {
        rmSync(draft, { force: true });
        throw error;
      }
    }
    this.record.add(written);
    this.hashes.remember(path, written.sha256, file.stamp);
  }

  private draftOf({ path }: File): string {
    const directory = this.record.mounts.stagingFor(path);
    let staging = this.stagings.get(directory);
    if (!staging) {
      staging = stagingIn(directory);
      mkdirSync(staging, 0o700);
      this.stagings.set(directory, staging);
    }
    return `${staging}/draft`;
  }

  /** A replaced file keeps its mode, but is never more open than the sender's, and follows the sender's `chmod`. */
  private modeOver(existing: Stats, { path, executable, mode: sent }: File): number {
    const before = this.record.files.get(path)?.mode;
    const opened = sent === undefined || before === undefined ? 0 : sent & ~openTo(before) & 0o055;
    const mode = (existing.mode | opened) & (~0o777 | openTo(sent ?? 0o777));
    if (executable === isExecutable(mode)) return mode;
    return executable ? mode | 0o100 | ((mode & 0o444) >> 2) : mode & ~0o111;
  }

  /** Gives the file that is there now, if any. */
  private makeRoom(path: string): Stats | undefined {
    this.makeDirectory(dirname(path), path);
    const target = `${this.root}/${path}`;
    const stats = lstatSync(target, { throwIfNoEntry: false });
    if (!stats || stats.isFile()) return stats;
    if (stats.isSymbolicLink()) throw new FileRefusal(path, 'is a symbolic link in the workload', 400);
    if (!stats.isDirectory()) throw new FileRefusal(path, 'is not a regular file in the workload');
    if (this.record.mounts.within(path) || !removeIfHollow(target))
      throw new FileRefusal(path, 'is a directory in the workload');
    this.checkedDirectories.clear();
    this.checkedDirectories.add('.');
    return undefined;
  }

  private makeDirectory(directory: string, path: string): void {
    if (this.checkedDirectories.has(directory)) return;
    this.makeDirectory(dirname(directory), path);
    const stats = lstatSync(`${this.root}/${directory}`, { throwIfNoEntry: false });
    if (stats?.isSymbolicLink())
      throw new FileRefusal(path, 'goes through a symbolic link in the workload', 400);
    if (stats && !stats.isDirectory()) throw new FileRefusal(path, `lies below the file "${directory}"`);
    if (!stats) {
      this.record.announceDirectories([directory]);
      mkdirSync(`${this.root}/${directory}`);
    }
    this.checkedDirectories.add(directory);
  }
}

const writtenAs = ({ path, mode }: File, sha256: string): Written => ({
  path,
  state: 'directory',
  sha256,
  mode,
});

/** Before the umask. */
const newMode = ({ executable, mode = 0o777 }: File): number => (executable ? 0o777 : 0o666) & openTo(mode);
