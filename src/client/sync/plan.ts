import { type Manifest, type ManifestEntry, pathProblem } from '../../protocol/sync-format.js';
import type { Comparer, Deletions, Difference } from './difference.js';
import type { LocalTree } from './local-tree.js';
import { CannotDescribe, type Remote } from './remote.js';

/** What a round would do to one replica. */
export interface Plan {
  readonly manifest: Manifest;
  readonly difference: Difference;
  /** Whether the verb has GET. If not, the whole tree is sent. */
  readonly takesBatches: boolean;
}

/** Gives nothing if the agent cannot describe its files. */
export async function planRound(
  remote: Remote,
  tree: LocalTree,
  comparer: Comparer,
  deletionsFor: (agentID: string) => Deletions,
): Promise<Plan | undefined> {
  const listed = await remote.manifest();
  const manifest =
    listed ??
    (await remote.manifestByPost().catch((error: unknown) => {
      if (error instanceof CannotDescribe && comparer.force) return undefined;
      throw error;
    }));
  if (!manifest) return undefined;
  const deletions = deletionsFor(manifest.agentID);
  const takesBatches = listed !== undefined;
  if (!manifest.version) {
    const entries = manifest.files.map(readUnversioned);
    const difference = await comparer.compare(tree, entries, deletions);
    // It can adopt nothing, so a file like ours is sent again, to get its stamp.
    const unstamped = new Set(entries.filter(({ synced }) => !synced).map(({ path }) => path));
    const alike = new Set(difference.adopted.splice(0).map(({ path }) => path));
    for (const file of tree.files)
      if (alike.has(file.path) && unstamped.has(file.path)) difference.changed.push(file);
    return { manifest, takesBatches, difference };
  }
  const known = new Set(manifest.files.map(({ path }) => path));
  const others = [...tree.files.map(({ path }) => path), ...deletions.keys()].filter(
    (path) => !known.has(path) && !pathProblem(path),
  );
  const entries = [...manifest.files, ...(await remote.describe(others, manifest.agentID))];
  return { manifest, takesBatches, difference: await comparer.compare(tree, entries, deletions) };
}

/** An agent with no version keeps a stamp only while the file is as a batch wrote it. It knows no more than that. */
function readUnversioned(entry: ManifestEntry): ManifestEntry {
  const { sha256, stamp } = entry;
  return stamp ? { ...entry, origin: 'directory', synced: { sha256 } } : { ...entry, origin: 'unknown' };
}
