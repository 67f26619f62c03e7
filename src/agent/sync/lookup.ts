import { lstatSync, type Stats } from 'node:fs';
import { dirname } from 'node:path';

/** Finds what is at a path below `root`, and follows no symbolic link. It caches which paths are directories. */
export class PathLookup {
  private readonly directories = new Set<string>();

  constructor(private readonly root: string) {}

  /** The first part of `path` that is not a plain directory, or its end. `stats` is absent if nothing is there. */
  find(path: string): { path: string; stats: Stats | undefined } {
    const parent = dirname(path);
    if (parent !== '.' && !this.directories.has(parent)) {
      const found = this.find(parent);
      if (!found.stats?.isDirectory()) return found;
      this.directories.add(parent);
    }
    try {
      return { path, stats: lstatSync(`${this.root}/${path}`, { throwIfNoEntry: false }) };
    } catch (error) {
      // Nothing can be written there either, and that refusal names the fix.
      if ((error as NodeJS.ErrnoException).code === 'EACCES') return { path, stats: undefined };
      throw error;
    }
  }

  /** Comes after a directory is removed. */
  clear(): void {
    this.directories.clear();
  }
}
