import { sha256 } from '../../contract/caller.js';
import { messageOf } from '../../contract/refusal.js';
import { hasStatus, isTransient, notRunningIn, SluiceError } from '../errors.js';
import type { InstanceRef, RestClient } from '../rest-client.js';
import { TreeChanged } from './batches.js';
import { Comparer, DeletionLog } from './difference.js';
import { hasVanished, type LocalTree, scan } from './local-tree.js';
import type { SyncOptions, SyncRound } from './options.js';
import { Remote } from './remote.js';
import { ReplicaSync, type SyncContext, TooManyDeletions } from './replica.js';
import { Watcher } from './watcher.js';

/** How often a watch looks for a new Pod, or tries again after an error. */
const CHECK_MS = 2000;
/** How often a round starts over because files change under it. */
const MAX_RESCANS = 3;
const MAX_REMEMBERED_WARNINGS = 10_000;

const isLocalRace = (error: unknown): boolean => error instanceof TreeChanged || hasVanished(error);

/** Makes every replica of a component follow a local directory. */
export class DirectorySync {
  private readonly context: SyncContext;
  private readonly watcher: Watcher | undefined;
  private readonly warned = new Set<string>();
  private replicas = new Map<string | undefined, ReplicaSync>();
  private readonly latest = new Map<string | undefined, SyncRound>();
  private tree: LocalTree | undefined;
  private hasRescanned = false;
  private hasSucceeded = false;
  private fingerprint: string | undefined;
  private hasUnsentChange = false;
  private isSuspended = false;

  constructor(
    private readonly gateway: RestClient,
    private readonly ref: InstanceRef,
    private readonly root: string,
    private readonly options: SyncOptions,
  ) {
    if (options.watch && options.dryRun) throw new Error('a dry run is one round, so it cannot watch');
    const { warn, warnOnce } = this;
    const comparer = new Comparer(options.force === true);
    this.context = { comparer, deletions: new DeletionLog(), options, warn, warnOnce };
    this.watcher = options.watch ? new Watcher(warnOnce) : undefined;
  }

  /** Gives each replica's latest round. */
  async run(): Promise<SyncRound[]> {
    try {
      await (this.watcher ? this.watch(this.watcher) : this.syncAll(true));
    } finally {
      this.watcher?.close();
    }
    return [...this.latest.values()];
  }

  private async watch(watcher: Watcher): Promise<void> {
    const { signal } = this.options;
    let failure: string | undefined;
    for (let hasChanged = true; !signal?.aborted; hasChanged = await watcher.changed(CHECK_MS, signal)) {
      try {
        await this.syncAll(hasChanged || failure !== undefined || this.hasRescanned, !hasChanged);
        failure = undefined;
      } catch (error) {
        if (signal?.aborted) return;
        if (this.endsWatch(error)) throw error;
        if (failure !== messageOf(error) && !notRunningIn(error))
          this.warn(`${messageOf(error)}; trying again`);
        failure = messageOf(error);
      }
    }
  }

  /** A watch that has never worked is likely a mistake. One that has ends only with the caller's rights. */
  private endsWatch(error: unknown): boolean {
    if (!this.hasSucceeded) return !isTransient(error) && !isLocalRace(error);
    return hasStatus(error, 401, 403);
  }

  /** One replica at a time, so that they never restart together. One that fails does not stop the rest. */
  private async syncAll(hasChanged: boolean, isRetry = false): Promise<void> {
    this.tree = undefined;
    const isNew = hasChanged && (await this.withTree(async (tree) => this.isNew(tree)));
    this.hasRescanned = false;
    this.hasUnsentChange ||= hasChanged;
    const remotes = await this.findRemotes(isNew && !isRetry);
    if (!remotes) return;
    const needsRound = this.hasUnsentChange;
    this.hasUnsentChange = false;
    const isFirst = !this.hasSucceeded;
    if (isFirst && remotes.length > 1) await this.checkAll(remotes);
    const known = this.replicas;
    this.replicas = new Map();
    const errors: unknown[] = [];
    for (const remote of remotes) {
      const { replica } = remote.ref;
      const sync = known.get(replica) ?? new ReplicaSync(this.context);
      this.replicas.set(replica, sync);
      try {
        if (!needsRound && !(await sync.isBehind(remote))) continue;
        const outcome = await this.withTree((tree) => sync.round(remote, tree, isFirst));
        if (!outcome) continue;
        const round = { component: this.ref.component, replica, replicaCount: remotes.length, ...outcome };
        this.latest.set(replica, round);
        this.hasSucceeded = true;
        await this.options.onRound?.(round);
        this.reportRefused(round);
      } catch (error) {
        this.options.signal?.throwIfAborted();
        if (remotes.length > 1 && error instanceof Error)
          error.message = `replica ${replica}: ${error.message}`;
        errors.push(error);
      }
    }
    for (const replica of this.latest.keys()) if (!this.replicas.has(replica)) this.latest.delete(replica);
    if (errors.length > 0) throw errors[0];
  }

  /** A wrong directory must not reach a fresh replica before another shows it to be wrong. */
  private async checkAll(remotes: readonly Remote[]): Promise<void> {
    if (this.options.force || this.options.dryRun) return;
    for (const remote of remotes) {
      // Any other error comes again in the replica's round.
      await this.withTree((tree) => new ReplicaSync(this.context).plan(remote, tree, true)).catch(
        (error: unknown) => {
          if (error instanceof TooManyDeletions) throw error;
        },
      );
    }
  }

  /** A watch goes on, and tries these files again at the next change. */
  private reportRefused({ refused }: SyncRound): void {
    const [first, ...rest] = refused.map(({ path, reason }) => `not synced: ${path} ${reason}`);
    if (first === undefined) return;
    for (const message of rest) this.warn(message);
    if (!this.watcher) throw new SluiceError(first, 409);
    this.warn(first);
  }

  /** Tells a change of the user's from an event that changed nothing to be synced. */
  private isNew({ files }: LocalTree): boolean {
    const before = this.fingerprint;
    this.fingerprint = sha256(JSON.stringify(files));
    return this.fingerprint !== before || files.some(({ stamp }) => stamp === undefined);
  }

  /** Scans if there is no scan yet, and again if the files change under `task`. */
  private async withTree<Result>(task: (tree: LocalTree) => Promise<Result>): Promise<Result> {
    for (let rescans = 0; ; rescans++) {
      try {
        this.tree ??= await this.scan();
        return await task(this.tree);
      } catch (error) {
        if (!isLocalRace(error) || rescans === MAX_RESCANS) throw error;
        this.tree = undefined;
      }
    }
  }

  private async scan(): Promise<LocalTree> {
    const { root, watcher, warnOnce } = this;
    // It may find changes that the replicas before this one have not had.
    this.hasRescanned = true;
    if (!watcher) return scan(root, { onWarning: warnOnce });
    const tree = await watcher.during((onDirectory) => scan(root, { onWarning: warnOnce, onDirectory }));
    this.context.deletions.update(tree);
    return tree;
  }

  /** Gives none while the workload is not running, unless it may be woken. */
  private async findRemotes(mayWake: boolean): Promise<Remote[] | undefined> {
    const { gateway, ref, options } = this;
    const instance = new Remote(gateway, { ...ref, replica: undefined }, {}, options.signal, false);
    let index = await instance.index();
    const { state = 'running' } = index;
    const wasSuspended = this.isSuspended;
    this.isSuspended = state === 'suspended' && !mayWake;
    if (this.isSuspended && !wasSuspended)
      this.warn(`${this.ref.name} is suspended; the next change of a file wakes it`);
    const offered = () => (ref.component && index.components[ref.component]) || index;
    const remoteAt = (replica: string | undefined): Remote =>
      new Remote(gateway, { ...ref, replica }, offered().verbs, options.signal, mayWake);
    if (state !== 'running') {
      if (!mayWake) return undefined;
      // Its replicas are known only once it is awake.
      await remoteAt(ref.replica).identity();
      index = await instance.index();
    }
    const { replicas } = offered();
    return (!ref.replica && replicas?.length ? replicas : [ref.replica]).map(remoteAt);
  }

  private readonly warnOnce = (message: string): void => {
    if (this.warned.has(message)) return;
    if (this.warned.size < MAX_REMEMBERED_WARNINGS) this.warned.add(message);
    this.warn(message);
  };

  private readonly warn = (message: string): void => (this.options.onWarning ?? process.emitWarning)(message);
}
