import { type Manifest, pathProblem } from '../../protocol/sync-format.js';
import type { Comparer, Deletions, Difference } from './difference.js';
import type { LocalTree } from './local-tree.js';
import type { Remote } from './remote.js';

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
  const manifest = listed ?? (await remote.manifestByPost());
  if (!manifest) return undefined;
  const deletions = deletionsFor(manifest.agentID);
  const known = new Set(manifest.files.map(({ path }) => path));
  const others = [...tree.files.map(({ path }) => path), ...deletions.keys()].filter(
    (path) => !known.has(path) && !pathProblem(path),
  );
  const entries = [...manifest.files, ...(await remote.describe(others, manifest.agentID))];
  const difference = await comparer.compare(tree, entries, deletions);
  return { manifest, difference, takesBatches: listed !== undefined };
}
