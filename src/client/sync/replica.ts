import { type Manifest, pathProblem } from '../../protocol/sync-format.js';
import { BatchSender } from './batches.js';
import type { Comparer, DeletionLog, Deletions, Difference } from './difference.js';
import type { LocalTree } from './local-tree.js';
import type { SyncOptions, SyncRound } from './options.js';
import type { Remote, SyncAnswer } from './remote.js';
import { readAsText, sendWholeTree } from './whole-tree.js';

type Outcome = Omit<SyncRound, 'component' | 'replica' | 'replicaCount'>;

const NOTHING: Outcome = { changed: [], deleted: [], skipped: [], kept: [], refused: [], restarted: false };

/** What a round would do to one replica. */
interface Plan {
  readonly manifest: Manifest;
  readonly difference: Difference;
  /** Whether the verb has GET. If not, the whole tree is sent. */
  readonly takesBatches: boolean;
}

/** A first round would delete so much that the directory is likely the wrong one. */
export class TooManyDeletions extends Error {
  constructor(root: string, howMany: string) {
    super(`${root} lacks ${howMany} files that were synced, so nothing was changed; --force deletes them`);
  }
}

/** What the replicas of one sync share. */
export interface SyncContext {
  readonly comparer: Comparer;
  readonly deletions: DeletionLog;
  readonly options: SyncOptions;
  warn(message: string): void;
  warnOnce(message: string): void;
}

/** Brings one replica up to date, round after round. */
export class ReplicaSync {
  /** Whether a round is needed even if no file differs: the first, or one that was cut. */
  private needsRound = true;
  private identity: string | undefined;
  /** The last agent to finish a round. It has had the deletions, and what it makes in their place is its own. */
  private agentID: string | undefined;
  private sentDigest: string | undefined;
  private reportedRefusals = '[]';

  constructor(private readonly context: SyncContext) {}

  /** Whether the replica needs a round though nothing has changed locally. */
  async isBehind(remote: Remote): Promise<boolean> {
    if (this.identity === undefined || this.needsRound) return true;
    if (this.identity === (await remote.identity())) return false;
    this.needsRound = true;
    return true;
  }

  /** Changes nothing. If `isFirst`, it refuses a tree that lacks most of what was synced. */
  async plan(remote: Remote, tree: LocalTree, isFirst: boolean): Promise<Plan | undefined> {
    const { options, warn } = this.context;
    const plan = await this.compare(remote, tree);
    if (!isFirst || options.force) return plan;
    if (!plan && tree.files.length === 0 && (await remote.revision()) > 0)
      throw new TooManyDeletions(tree.root, 'all the');
    const { missing = 0, synced = 0 } = plan?.difference.counts ?? {};
    if (2 * missing <= synced) return plan;
    const refusal = new TooManyDeletions(tree.root, `${missing} of the ${synced}`);
    if (!options.dryRun) throw refusal;
    warn(refusal.message);
    return plan;
  }

  /** Gives nothing if there was nothing to do. */
  async round(remote: Remote, tree: LocalTree, isFirst: boolean): Promise<Outcome | undefined> {
    const { options, deletions } = this.context;
    const plan = await this.plan(remote, tree, isFirst);
    if (options.dryRun) return preview(plan);
    const deleted = new Set(plan?.difference.deleted);
    for (const { path, synced } of options.watch && plan ? plan.manifest.files : [])
      if (deleted.has(path)) deletions.add(path, synced?.sha256);
    this.needsRound ||= plan?.manifest.agentID !== this.agentID;
    const outcome = await (plan?.takesBatches
      ? this.sendDifference(remote, tree, plan)
      : this.sendAll(remote, tree, plan));
    const refused = JSON.stringify(outcome.refused.map(({ path }) => path).sort());
    const shouldReport = this.needsRound || (outcome.refused.length > 0 && refused !== this.reportedRefusals);
    [this.agentID, this.reportedRefusals, this.needsRound] = [plan?.manifest.agentID, refused, false];
    return shouldReport ? outcome : undefined;
  }

  /** Gives nothing if the agent cannot describe its files. */
  private async compare(remote: Remote, tree: LocalTree): Promise<Plan | undefined> {
    const listed = await remote.manifest();
    const manifest = listed ?? (await remote.manifestByPost());
    if (!manifest) return undefined;
    const deletions: Deletions = manifest.agentID === this.agentID ? new Map() : this.context.deletions.gone;
    const known = new Set(manifest.files.map(({ path }) => path));
    const others = [...tree.files.map(({ path }) => path), ...deletions.keys()].filter(
      (path) => !known.has(path) && !pathProblem(path),
    );
    const entries = [...manifest.files, ...(await remote.describe(others, manifest.agentID))];
    const difference = await this.context.comparer.compare(tree, entries, deletions);
    return { manifest, difference, takesBatches: listed !== undefined };
  }

  private async sendDifference(
    remote: Remote,
    tree: LocalTree,
    { manifest, difference }: Plan,
  ): Promise<Outcome> {
    const { options } = this.context;
    const neededRound = this.needsRound;
    this.needsRound ||= difference.changed.length + difference.deleted.length > 0;
    this.identity = manifest.agentID;

    const totalBytes = difference.changed.reduce((sum, { size }) => sum + size, 0);
    let sentBytes = 0;
    const refused = await new BatchSender(tree.root, remote, manifest.agentID, options.force, (bytes) => {
      sentBytes += bytes;
      options.onProgress?.({ replica: remote.ref.replica, sentBytes, totalBytes });
    }).send(difference);

    const refusedPaths = new Set(refused.map(({ path }) => path));
    const changed = difference.changed.map(({ path }) => path).filter((path) => !refusedPaths.has(path));
    const deleted = difference.deleted.filter((path) => !refusedPaths.has(path));
    // A file that is refused again and again is no reason to restart.
    this.needsRound = neededRound || changed.length + deleted.length > 0;
    const restarted =
      this.needsRound && !!options.restart && this.checkRestart(await remote.post('{"restart":"always"}'));
    const { kept } = difference;
    return { changed, deleted, skipped: [], kept, refused: [...difference.refused, ...refused], restarted };
  }

  private async sendAll(remote: Remote, tree: LocalTree, plan: Plan | undefined): Promise<Outcome> {
    const { options, warnOnce } = this.context;
    const { kept = [], refused = [], deleted = [] } = plan?.difference ?? {};
    const held = new Set([...kept, ...refused.map(({ path }) => path)]);
    const files = tree.files.filter(({ path }) => !held.has(path));
    const text = readAsText(tree.root, files, warnOnce, plan !== undefined);
    const outcome = { ...NOTHING, kept, refused, skipped: text.skipped };
    this.needsRound ||= deleted.length > 0 || text.sourceDigest !== this.sentDigest;
    if (!this.needsRound) return outcome;
    const leaving = new Set([...deleted, ...text.files.map(({ path }) => path)]);
    const keepPaths = plan?.manifest.files.map(({ path }) => path).filter((path) => !leaving.has(path));
    const restart = options.restart ? 'always' : undefined;
    const answer = await sendWholeTree(remote, text, { restart, keepPaths, deletePaths: plan && deleted });
    this.sentDigest = text.sourceDigest;
    if (options.watch) this.identity = await remote.identity();
    return {
      ...outcome,
      changed: answer.changed ?? [],
      deleted: answer.deleted ?? [],
      restarted: this.checkRestart(answer),
    };
  }

  /** Warns of what went wrong with the workload's command, and tells whether it was restarted. */
  private checkRestart({ restarted, running, exitCode, reloadError }: SyncAnswer): boolean {
    const { warn, options } = this.context;
    if (reloadError) warn(`the workload's reload failed: ${reloadError}`);
    else if (options.restart && !restarted)
      warn("the workload's command could not be restarted; see its log");
    else if (running === false) warn(`the workload's command exited at once, with code ${exitCode}`);
    return restarted === true;
  }
}

function preview(plan: Plan | undefined): Outcome {
  if (!plan) throw new Error('the agent cannot list its files, so there is no dry run');
  const { changed, deleted, kept, refused } = plan.difference;
  return { ...NOTHING, changed: changed.map(({ path }) => path), deleted, kept, refused };
}
