import {
  type BigIntStats,
  closeSync,
  fchmodSync,
  fchownSync,
  futimesSync,
  openSync,
  writeFileSync,
} from 'node:fs';
import { rename, unlink } from 'node:fs/promises';
import { clock } from '../../support/clock.js';
import { orElse } from '../or-else.js';
import { stagingPath } from '../sync/disk.js';
import { Mounts } from '../sync/mounts.js';
import { Problem } from './problems.js';
import type { Tree } from './tree.js';
import type { Place } from './walk.js';

const NEW_FILE_MODE = 0o666 & ~process.umask();

let lastModifiedUs = 0;

/** An upload's bytes, under a name that no call can reach. */
export class StagedFile {
  length = 0;
  private readonly path: Buffer;
  private file: number | undefined;
  private isInstalled = false;

  /** It takes over `place`, which keeps the directory open. */
  private constructor(
    private readonly place: Place,
    directory = place.existing,
  ) {
    try {
      this.path = directory.at(stagingPath('.'));
      this.file = openSync(this.path, 'wx', 0o600);
    } catch (error) {
      place.close();
      throw error;
    }
  }

  /** At the top of the volume, where the next agent removes what a killed one has left. Failing that, near `target`. */
  static create(tree: Tree, target: Place): StagedFile {
    const mounts = new Mounts(tree.root);
    if (mounts.files.has(target.path))
      throw new Problem(409, 'is mounted by itself, so it cannot be replaced whole');
    const atTop = orElse(() => new StagedFile(tree.find(mounts.volumeOf(target.path), 'follow')), undefined);
    if (atTop) return atTop;
    const near = tree.find(target.path, 'keep');
    return new StagedFile(near, near.directory);
  }

  append(chunk: Buffer): void {
    writeFileSync(this.descriptor, chunk);
    this.length += chunk.length;
  }

  /** It keeps the owner and, without a `mode`, the mode of the file that it replaces. */
  async install(entry: Buffer, old: BigIntStats | undefined, mode: number | undefined): Promise<void> {
    const file = this.descriptor;
    if (old) orElse(() => fchownSync(file, Number(old.uid), Number(old.gid)), undefined);
    fchmodSync(file, mode ?? (old ? Number(old.mode) & 0o777 : NEW_FILE_MODE));
    // Inodes are reused and the kernel's times are coarse, so two quick writes could else have one ETag.
    lastModifiedUs = Math.max(lastModifiedUs + 2, clock.wallTime() * 1000);
    futimesSync(file, lastModifiedUs / 1e6, lastModifiedUs / 1e6);
    // A network's file system may report a failed write only now.
    this.closeFile();
    await rename(this.path, entry);
    this.isInstalled = true;
  }

  async close(): Promise<void> {
    orElse(() => this.closeFile(), undefined);
    if (!this.isInstalled) await unlink(this.path).catch(() => {});
    this.place.close();
  }

  private get descriptor(): number {
    if (this.file === undefined) throw new Problem(409, 'was not written, since its upload has ended');
    return this.file;
  }

  private closeFile(): void {
    const { file } = this;
    this.file = undefined;
    if (file !== undefined) closeSync(file);
  }
}
