import { clock } from '../../../support/clock.js';
import type { WatchStatus } from '../../watching.js';
import type { ItemOptions, LiveWatch } from './live-watch.js';
import type { WatchedNamespaces } from './watched-namespaces.js';

/** A watch that was started by use ends after one whole such period with no use. */
const USE_PERIOD_MS = 60_000;
/** So that it is soon live once the namespace is bound. That is still fewer calls than a live one makes. */
const MAX_BACKOFF_MS = 4000;

interface Running<Item> {
  readonly watch: LiveWatch<Item>;
  /** Absent for one that never ends. */
  readonly timer?: NodeJS.Timeout;
  isUsed: boolean;
}

export interface ResourceWatchesOptions<Item> {
  /** Absent for a cluster-scoped resource. */
  readonly namespaces: WatchedNamespaces | undefined;
  /** The cluster's watch, too, runs only while it is in use. */
  readonly isOnDemand: boolean;
  optionsIn(namespace: string | undefined): ItemOptions<Item>;
  open(namespace: string | undefined, options: ItemOptions<Item>): LiveWatch<Item>;
}

/**
 * The watches of one resource: one for the whole cluster or, where the gateway may not have that, one for each
 * namespace in use. No object is ever held by both.
 */
export class ResourceWatches<Item> {
  private ofCluster: Running<Item> | undefined;
  private readonly ofNamespaces = new Map<string, Running<Item>>();
  private isByNamespace: boolean;
  private pastLapses = 0;

  constructor(private readonly options: ResourceWatchesOptions<Item>) {
    this.isByNamespace = options.namespaces?.allowed !== undefined;
    if (!this.isByNamespace && !options.isOnDemand)
      this.ofCluster = { watch: options.open(undefined, this.clusterOptions()), isUsed: true };
  }

  get hasStarted(): boolean {
    return this.options.isOnDemand || this.ofCluster?.watch.hasStarted !== false;
  }

  /** Of them all together. Undefined while nothing is watched. */
  get status(): WatchStatus | undefined {
    const own = [...this.ofNamespaces.values()].map(({ watch }) => watch);
    const ofCluster = this.ofCluster ? [this.ofCluster.watch] : [];
    const isStartedByUse = this.isByNamespace || this.options.isOnDemand;
    const watches = (this.isByNamespace ? own : ofCluster).filter(
      (watch) => (watch.hasStarted || !isStartedByUse) && !watch.isOfMissingResource,
    );
    const lapses = [...own, ...ofCluster].reduce((sum, watch) => sum + watch.lapses, 0);
    const isLive = watches.every((watch) => watch.isLive);
    return watches[0] && { resource: watches[0].resource, isLive, lapses: this.pastLapses + lapses };
  }

  peek(namespace: string | undefined): LiveWatch<Item> | undefined {
    return this.isByNamespace ? this.ofNamespaces.get(namespace ?? '')?.watch : this.ofCluster?.watch;
  }

  /** As `peek`, but it starts or renews the namespace's own watch. */
  use(namespace: string | undefined): LiveWatch<Item> | undefined {
    if (this.options.isOnDemand && !this.options.namespaces?.allowed) {
      this.ofCluster ??= this.run(undefined, this.clusterOptions());
      this.ofCluster.isUsed = true;
    }
    if (!this.isByNamespace || !namespace) return this.peek(namespace);
    const own = this.ofNamespaces.get(namespace) ?? this.start(namespace);
    if (own) own.isUsed = true;
    return own?.watch;
  }

  close(): void {
    this.useCluster();
    if (this.ofCluster) this.stop(undefined, this.ofCluster);
  }

  /** A denied watch is tried again, so a right that is granted later needs no restart. */
  private clusterOptions(): ItemOptions<Item> {
    const options = this.options.optionsIn(undefined);
    if (!this.options.namespaces) return options;
    return {
      ...options,
      convert: (object, before) => {
        this.useCluster();
        return options.convert(object, before);
      },
      onList: () => {
        this.useCluster();
        options.onList?.();
      },
      onDenied: () => {
        this.isByNamespace = true;
      },
    };
  }

  private useCluster(): void {
    this.isByNamespace = false;
    for (const [namespace, own] of this.ofNamespaces) this.stop(namespace, own);
  }

  private start(namespace: string): Running<Item> | undefined {
    const { namespaces, optionsIn } = this.options;
    if (!namespaces?.acquire(namespace)) return undefined;
    const own = this.run(namespace, { maxBackoffMs: MAX_BACKOFF_MS, ...optionsIn(namespace) });
    this.ofNamespaces.set(namespace, own);
    return own;
  }

  private run(namespace: string | undefined, options: ItemOptions<Item>): Running<Item> {
    const timer = clock.setInterval(() => this.endPeriod(namespace, running), USE_PERIOD_MS).unref();
    const running = { watch: this.options.open(namespace, options), timer, isUsed: true };
    return running;
  }

  private endPeriod(namespace: string | undefined, running: Running<Item>): void {
    if (!running.isUsed) this.stop(namespace, running);
    running.isUsed = false;
    // A warm call asks no watch. This has the next one ask, if there is a next.
    running.watch.invalidateAnswers();
  }

  private stop(namespace: string | undefined, { watch, timer }: Running<Item>): void {
    clock.clear(timer);
    if (namespace === undefined) this.ofCluster = undefined;
    else if (this.ofNamespaces.delete(namespace)) this.options.namespaces?.release(namespace);
    this.pastLapses += watch.lapses;
    watch.close();
  }
}
