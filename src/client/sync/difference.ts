import type { Adoption } from '../../protocol/sync.js';
import {
  conflictOver,
  hashFile,
  isExecutable,
  isReplaceable,
  MAX_SYNCED_FILES,
  type ManifestEntry,
  openTo,
  pathProblem,
  type RefusedFile,
} from '../../protocol/sync-format.js';
import type { LocalFile, LocalTree } from './local-tree.js';

export interface Difference {
  readonly changed: LocalFile[];
  readonly deleted: string[];
  readonly adopted: Adoption[];
  /** Files that differ, and that stay as the workload has them. */
  readonly kept: string[];
  readonly refused: RefusedFile[];
  /** How many files had been synced, and how many of those the tree lacks. */
  readonly counts: { synced: number; missing: number };
}

/** Files that are gone from the tree, each with its hash if that is known. */
export type Deletions = ReadonlyMap<string, string | undefined>;

/** The files that a watch has seen go. A new Pod has those of its image again. */
export class DeletionLog {
  readonly gone = new Map<string, string | undefined>();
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
}

/** Compares a tree with workloads, by what each side has done since the last sync. It keeps hashes for its next use. */
export class Comparer {
  private hashes = new Map<string, string>();
  private earlier = this.hashes;

  constructor(private readonly force: boolean) {}

  async compare(
    tree: LocalTree,
    entries: readonly ManifestEntry[],
    deletions: Deletions,
  ): Promise<Difference> {
    [this.earlier, this.hashes] = [this.hashes, new Map()];
    const counts = { synced: entries.filter(({ synced }) => synced).length, missing: 0 };
    const difference: Difference = { changed: [], deleted: [], adopted: [], kept: [], refused: [], counts };
    const remote = new Map(entries.map((entry) => [entry.path, entry]));
    for (const file of tree.files) {
      const { path } = file;
      const entry = remote.get(path);
      remote.delete(path);
      const reason = entry ? undefined : pathProblem(path);
      if (reason) difference.refused.push({ path, reason });
      else if (entry) await this.compareFile(tree.root, file, entry, difference);
      else difference.changed.push(file);
    }
    for (const entry of remote.values())
      if (entry.origin !== 'call' && !tree.excludes(entry.path))
        this.compareGone(entry, deletions, difference);
    return difference;
  }

  private async compareFile(
    root: string,
    file: LocalFile,
    entry: ManifestEntry,
    to: Difference,
  ): Promise<void> {
    const { path, stamp, mode } = file;
    const { synced } = entry;
    const mayReplace = this.force || isReplaceable(entry);
    if (mayReplace && entry.size !== file.size) {
      to.changed.push(file);
      return;
    }
    const sha256 = stamp && stamp === entry.stamp ? entry.sha256 : await this.hashOf(root, file);
    if (sha256 === entry.sha256 && hasMode(entry, file)) {
      if (synced?.sha256 !== sha256 || synced.mode !== mode) to.adopted.push({ path, sha256, mode, stamp });
    } else if (mayReplace || sha256 === entry.sha256) to.changed.push(file);
    else if (sha256 === synced?.sha256) to.kept.push(path);
    else to.refused.push(conflictOver(entry, 'overwrites'));
  }

  private compareGone(entry: ManifestEntry, deletions: Deletions, to: Difference): void {
    const { path, origin, sha256, synced } = entry;
    const isRecorded = origin === 'directory' || origin === 'unknown';
    if (!isRecorded && !deletions.has(path)) return;
    if (synced) to.counts.missing++;
    const mayDelete = origin !== 'unknown' && (isReplaceable(entry) || deletions.get(path) === sha256);
    if (this.force || mayDelete) {
      // A batch deletes only what counts as synced.
      if (sha256 && !isRecorded) to.adopted.push({ path, sha256 });
      to.deleted.push(path);
    } else if (synced) to.refused.push(conflictOver(entry, 'deletes'));
    else to.kept.push(path);
  }

  private async hashOf(root: string, { path, stamp }: LocalFile): Promise<string> {
    const key = `${stamp}/${path}`;
    const hash = this.earlier.get(key) ?? (await hashFile(`${root}/${path}`));
    if (stamp) this.hashes.set(key, hash);
    return hash;
  }
}

/** A `chmod` in the workload stays, until the sender makes one of its own. */
function hasMode(entry: ManifestEntry, { executable, mode = 0o777 }: LocalFile): boolean {
  const before = entry.synced?.mode;
  if (before !== undefined) return isExecutable(before) === executable && openTo(before) === openTo(mode);
  return entry.executable === executable && (entry.mode & ~openTo(mode)) === 0;
}
