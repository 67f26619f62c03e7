import type { Logger } from 'pino';
import { type Config, watchedNamespaces } from '../../../config/config.js';
import { NoRoom } from '../../../kube/informer.js';
import type { Informers, Resource } from '../../../kube/informers.js';
import { clock } from '../../../support/clock.js';
import type { WatchStatus } from '../../watching.js';
import { type ItemOptions, LiveWatch } from './live-watch.js';
import { ResourceWatches } from './resource-watches.js';
import { WatchedNamespaces } from './watched-namespaces.js';

/** Roughly what an object costs besides its text. */
export const OVERHEAD_BYTES = 400;
/** Of the memory. The rest is left for what a watch cannot do without. */
const SHARE_OF_COPIES = 7 / 8;
/** A replica waits no longer for its first lists. Until they end, it reads. */
const MAX_START_MS = 60_000;

export interface Watched {
  readonly resource: Resource;
  readonly namespaced: boolean;
  readonly boundMs: number;
  /** It is watched only while it is in use, even where one watch covers the whole cluster. */
  readonly isOnDemand?: boolean;
}

export interface WatchOf<Item> {
  /**
   * The watch that covers a namespace of one resource, if any does. This starts or renews the namespace's own, so
   * ask only about a namespace in which an allowed caller has found something.
   */
  (namespace: string | undefined): LiveWatch<Item> | undefined;
  /** The same, but it starts and renews nothing. */
  peek(namespace: string | undefined): LiveWatch<Item> | undefined;
}

/** Starts watches, one for each resource or for each of its namespaces in use, within the memory that they share. */
export class Watches {
  readonly namespaces: WatchedNamespaces;
  bytes = 0;
  private readonly maxBytes: number;
  private readonly all: Pick<ResourceWatches<unknown>, 'hasStarted' | 'status' | 'close'>[] = [];
  private startedBy = clock.now() + MAX_START_MS;

  constructor(
    private readonly informers: Informers,
    config: Config,
    private readonly log: Logger,
  ) {
    this.maxBytes = config.limits.watchedMiB * 2 ** 20;
    const allowed = watchedNamespaces(config);
    this.namespaces = new WatchedNamespaces(allowed && new Set(allowed), log);
  }

  /** Once true, it stays so, whatever is followed later. */
  hasStarted(): boolean {
    if (this.all.every((watches) => watches.hasStarted)) this.startedBy = -Infinity;
    return clock.now() > this.startedBy;
  }

  statuses(): WatchStatus[] {
    return this.all.flatMap(({ status }) => status ?? []);
  }

  /** For a copy, in whose place the object can be read. */
  hasRoomFor(moreBytes: number): boolean {
    return moreBytes <= 0 || this.bytes + moreBytes <= this.maxBytes * SHARE_OF_COPIES;
  }

  /** For what a watch must keep to be right. Without room, it stops. */
  requireRoomFor(moreBytes: number): void {
    if (this.bytes + moreBytes > this.maxBytes) throw new NoRoom('limits.watchedMiB is reached');
  }

  follow<Item>(
    { resource, namespaced, boundMs, isOnDemand = false }: Watched,
    optionsIn: (namespace: string | undefined) => ItemOptions<Item>,
  ): WatchOf<Item> {
    const watches = new ResourceWatches<Item>({
      namespaces: namespaced ? this.namespaces : undefined,
      isOnDemand,
      optionsIn,
      open: (namespace, options) => {
        const where = { resource: resource.resource, namespace };
        return new LiveWatch(this.informers.of(resource, namespace), where, boundMs, options, this.log);
      },
    });
    this.all.push(watches);
    const peek: WatchOf<Item>['peek'] = (namespace) => watches.peek(namespace);
    return Object.assign((namespace: string | undefined) => watches.use(namespace), { peek });
  }

  close(): void {
    for (const watches of this.all) watches.close();
  }
}
