import { hash } from 'node:crypto';
import type { Stats } from 'node:fs';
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
import { FileRefusal, reasonFor } from './disk.js';
import type { FileHashes } from './hashes.js';
import type { SyncRecord, WrittenFile } from './record.js';
import type { Uploads } from './uploads.js';
import { newMode, type TreeWriter } from './writer.js';

type File = Batch['files'][number];

/** Applies a batch file by file. It keeps what the workload has changed, and a refused file does not stop the rest. */
export class BatchSync {
  private readonly refused: RefusedFile[] = [];

  constructor(
    private readonly writer: TreeWriter,
    private readonly record: SyncRecord,
    private readonly hashes: FileHashes,
    private readonly uploads: Uploads,
    private readonly batch: Batch,
  ) {}

  async apply(): Promise<RefusedFile[]> {
    for (const { path, sha256, mode, stamp } of this.batch.adopt ?? []) {
      this.record.add({ path, state: 'directory', sha256, mode });
      this.hashes.stamp(path, sha256, stamp);
    }
    await this.deleteFiles();
    await this.writeFiles();
    return this.refused;
  }

  private async deleteFiles(): Promise<void> {
    const { record, writer, batch } = this;
    const deleted: string[] = [];
    for (const path of batch.deletePaths) {
      if ((record.files.get(path)?.state ?? 'call') === 'call') continue;
      await this.attempt(path, async () => {
        const [file] = await this.hashes.describe([path]);
        if (file) {
          const entry = record.manifestEntry(file);
          if (!batch.force && !isReplaceable(entry))
            throw new FileRefusal(path, conflictOver(entry, 'deletes').reason);
          writer.deleteFile(path);
          deleted.push(path);
        }
        record.forget(path);
      });
    }
    await writer.removeEmptyParents(deleted);
  }

  private async writeFiles(): Promise<void> {
    const { files } = this.batch;
    const whole = new Map<File, WrittenFile>();
    for (const file of files) if (!file.part) whole.set(file, writtenAs(file, hash('sha256', file.content)));
    this.record.writeAhead([...whole.values()]);
    for (const file of files) {
      await this.attempt(file.path, async () => {
        const written = whole.get(file);
        if (written) await this.write(file, written);
        else if (file.part) await this.writePart(file, file.part);
      });
    }
  }

  private async attempt(path: string, change: () => Promise<void>): Promise<void> {
    try {
      await change();
    } catch (error) {
      if (error instanceof Refusal) throw error;
      this.refused.push({ path, reason: error instanceof FileRefusal ? error.reason : reasonFor(error) });
    }
    await yieldIfDue();
  }

  private async writePart(file: File, part: NonNullable<File['part']>): Promise<void> {
    // So that the sender learns of an obstacle before it has sent the rest.
    if (part.offset === 0) this.checkTarget(file.path);
    const upload = this.uploads.add(
      part,
      file.content,
      this.record.mounts.stagingFor(file.path),
      newMode(file),
    );
    if (!part.last) return;
    try {
      const written = writtenAs(file, upload.hash.digest('hex'));
      this.record.writeAhead([written]);
      await this.write(file, written, upload.file);
    } finally {
      this.uploads.delete(part.upload);
    }
  }

  private async write(file: File, written: WrittenFile, upload?: string): Promise<void> {
    const { writer, record, hashes } = this;
    const { path } = file;
    const existing = this.checkTarget(path);
    if (existing && !this.batch.force) {
      const entry = record.manifestEntry(await hashes.stateOf(path, existing));
      if (entry.sha256 !== written.sha256 && !isReplaceable(entry))
        throw new FileRefusal(path, conflictOver(entry, 'overwrites').reason);
    }
    await writer.install(writer.stage(file, existing && this.replacementMode(existing, file), upload));
    record.add(written);
    hashes.remember(path, written.sha256, file.stamp);
  }

  private checkTarget(path: string): Stats | undefined {
    const existing = this.writer.checkTarget(path);
    if (existing?.isFile() === false) throw new FileRefusal(path, 'is not a regular file in the workload');
    return existing;
  }

  /** A replaced file keeps its mode, but is never more open than the sender's, and follows the sender's `chmod`. */
  private replacementMode(existing: Stats, { path, executable, mode: sent }: File): number {
    const before = this.record.files.get(path)?.mode;
    const opened = sent === undefined || before === undefined ? 0 : sent & ~openTo(before) & 0o055;
    const mode = (existing.mode | opened) & (~0o777 | openTo(sent ?? 0o777));
    if (executable === isExecutable(mode)) return mode;
    return executable ? mode | 0o100 | ((mode & 0o444) >> 2) : mode & ~0o111;
  }
}

function writtenAs({ path, mode }: File, sha256: string): WrittenFile {
  return { path, state: 'directory', sha256, mode };
}
