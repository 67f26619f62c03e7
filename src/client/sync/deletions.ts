import { MAX_SYNCED_FILES } from '../../protocol/sync-format.js';
import type { Deletions } from './difference.js';
import type { LocalTree } from './local-tree.js';

/** The files that a watch has seen go. A new Pod has those of its image again. */
export class DeletionLog {
  private readonly gone = new Map<string, string | undefined>();
  private present: ReadonlySet<string> = new Set();

  /** Also notes what goes while no Pod is there to be told. */
  update({ files, excludes }: LocalTree): void {
    const present = new Set(files.map(({ path }) => path));
    for (const path of this.present) if (!present.has(path) && !excludes(path)) this.add(path, undefined);
    for (const path of this.gone.keys()) if (present.has(path)) this.gone.delete(path);
    this.present = present;
  }

  add(path: string, sha256: string | undefined): void {
    this.gone.set(path, sha256 ?? this.gone.get(path));
    const [oldest] = this.gone.keys();
    if (oldest !== undefined && this.gone.size > MAX_SYNCED_FILES) this.gone.delete(oldest);
  }

  get all(): Deletions {
    return this.gone;
  }
}
