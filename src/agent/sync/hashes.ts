import { lstatSync, type Stats } from 'node:fs';
import { hashFile, MAX_SYNCED_FILES } from '../../protocol/sync-format.js';
import { yieldIfDue } from '../../support/time-slice.js';
import { PathLookup } from './lookup.js';

const MAX_KNOWN = 2 * MAX_SYNCED_FILES;

/** A file as it is now. */
export interface FileState {
  readonly path: string;
  readonly size: number;
  readonly mode: number;
  readonly sha256: string;
  readonly modifiedAt: number;
  readonly version: string;
  stamp: string | undefined;
}

const versionOf = ({ ino, size, ctimeMs }: Stats): string => `${ino} ${size} ${ctimeMs}`;

/** Describes files. It hashes one again only when something has changed it. */
export class FileHashes {
  private readonly known = new Map<string, FileState>();

  constructor(private readonly root: string) {}

  /** For a file that has just been written. */
  remember(path: string, sha256: string, stamp: string | undefined): void {
    this.store(path, lstatSync(`${this.root}/${path}`), sha256, stamp);
  }

  /** For a file that the sender has found to be like its own. */
  stamp(path: string, sha256: string, stamp: string | undefined): void {
    const known = this.known.get(path);
    if (known?.sha256 === sha256) known.stamp = stamp;
  }

  keepOnly(paths: ReadonlyMap<string, unknown>): void {
    if (this.known.size <= paths.size) return;
    for (const path of this.known.keys()) if (!paths.has(path)) this.known.delete(path);
  }

  /** Leaves out what is not a plain file, or lies behind a symbolic link. */
  async describe(paths: Iterable<string>): Promise<FileState[]> {
    const lookup = new PathLookup(this.root);
    const files: FileState[] = [];
    for (const path of paths) {
      const { path: found, stats } = lookup.find(path);
      if (found === path && stats?.isFile()) files.push(await this.stateOf(path, stats));
      await yieldIfDue();
    }
    return files;
  }

  async stateOf(path: string, stats: Stats): Promise<FileState> {
    const known = this.known.get(path);
    if (known?.version === versionOf(stats)) return known;
    // An unreadable file matches no hash.
    return this.store(path, stats, await hashFile(`${this.root}/${path}`).catch(() => ''));
  }

  private store(path: string, stats: Stats, sha256: string, stamp?: string): FileState {
    if (this.known.size >= MAX_KNOWN) this.known.clear();
    // Mounting a volume can move `ctime`, and an image can give any `mtime`.
    const modifiedAt = Math.min(stats.mtimeMs, stats.ctimeMs);
    const { size, mode } = stats;
    const known = { path, size, mode: mode & 0o777, sha256, modifiedAt, stamp, version: versionOf(stats) };
    this.known.set(path, known);
    return known;
  }
}
