import { clock } from '../../../support/clock.js';
import type { WatchStatus } from '../../watching.js';
import type { ItemOptions, LiveWatch } from './live-watch.js';
import type { WatchedNamespaces } from './watched-namespaces.js';

/** A namespace's watch ends after one whole such period with no use. */
const USE_PERIOD_MS = 60_000;
/** So that it is soon live once the namespace is bound. That is still fewer calls than a live one makes. */
const MAX_BACKOFF_MS = 4000;

interface OfNamespace<Item> {
  readonly watch: LiveWatch<Item>;
  readonly timer: NodeJS.Timeout;
  isUsed: boolean;
}

export interface ResourceWatchesOptions<Item> {
  /** Absent for a cluster-scoped resource. */
  readonly namespaces: WatchedNamespaces | undefined;
  optionsIn(namespace: string | undefined): ItemOptions<Item>;
  open(namespace: string | undefined, options: ItemOptions<Item>): LiveWatch<Item>;
}

/**
 * The watches of one resource: one for the whole cluster or, where the gateway may not have that, one for each
 * namespace in use. No object is ever held by both.
 */
export class ResourceWatches<Item> {
  private readonly ofCluster: LiveWatch<Item> | undefined;
  private readonly ofNamespaces = new Map<string, OfNamespace<Item>>();
  private isByNamespace: boolean;
  private pastLapses = 0;

  constructor(private readonly options: ResourceWatchesOptions<Item>) {
    this.isByNamespace = options.namespaces?.allowed !== undefined;
    this.ofCluster = this.isByNamespace ? undefined : options.open(undefined, this.clusterOptions());
  }

  get hasStarted(): boolean {
    return this.ofCluster?.hasStarted !== false;
  }

  /** Of them all together. Undefined while nothing is watched. */
  get status(): WatchStatus | undefined {
    const own = [...this.ofNamespaces.values()].map(({ watch }) => watch);
    const running = this.isByNamespace ? own.filter((watch) => watch.hasStarted) : [this.ofCluster];
    const watches = running.flatMap((watch) => (watch && !watch.isOfMissingResource ? [watch] : []));
    const lapses = own.reduce((sum, watch) => sum + watch.lapses, this.ofCluster?.lapses ?? 0);
    const isLive = watches.every((watch) => watch.isLive);
    return watches[0] && { resource: watches[0].resource, isLive, lapses: this.pastLapses + lapses };
  }

  peek(namespace: string | undefined): LiveWatch<Item> | undefined {
    return this.isByNamespace ? this.ofNamespaces.get(namespace ?? '')?.watch : this.ofCluster;
  }

  /** As `peek`, but it starts or renews the namespace's own watch. */
  use(namespace: string | undefined): LiveWatch<Item> | undefined {
    if (!this.isByNamespace || !namespace) return this.peek(namespace);
    const own = this.ofNamespaces.get(namespace) ?? this.start(namespace);
    if (own) own.isUsed = true;
    return own?.watch;
  }

  close(): void {
    this.useCluster();
    this.ofCluster?.close();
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

  private start(namespace: string): OfNamespace<Item> | undefined {
    const { namespaces, optionsIn, open } = this.options;
    if (!namespaces?.acquire(namespace)) return undefined;
    const watch = open(namespace, { maxBackoffMs: MAX_BACKOFF_MS, ...optionsIn(namespace) });
    const timer = clock.setInterval(() => this.endPeriod(namespace, own), USE_PERIOD_MS).unref();
    const own = { watch, timer, isUsed: true };
    this.ofNamespaces.set(namespace, own);
    return own;
  }

  private endPeriod(namespace: string, own: OfNamespace<Item>): void {
    if (!own.isUsed) this.stop(namespace, own);
    own.isUsed = false;
    // A warm call asks no watch. This has the next one ask, if there is a next.
    own.watch.invalidateAnswers();
  }

  private stop(namespace: string, { watch, timer }: OfNamespace<Item>): void {
    clock.clear(timer);
    this.ofNamespaces.delete(namespace);
    this.options.namespaces?.release(namespace);
    this.pastLapses += watch.lapses;
    watch.close();
  }
}
