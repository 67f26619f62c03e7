import type { Logger } from 'pino';
import { type Config, watchedNamespaces } from '../../../config/config.js';
import { NoRoom } from '../../../kube/informer.js';
import type { Informers, Resource } from '../../../kube/informers.js';
import { clock } from '../../../support/clock.js';
import { type ItemOptions, LiveWatch } from './live-watch.js';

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
}

/** The watch that covers a namespace of one resource, if any does. */
export type WatchOf<Item> = (namespace: string | undefined) => LiveWatch<Item> | undefined;

/** Starts watches, one for each resource or for each of its namespaces, within the memory that they share. */
export class Watches {
  readonly all: LiveWatch<unknown>[] = [];
  bytes = 0;
  private readonly maxBytes: number;
  private readonly startedBy = clock.now() + MAX_START_MS;

  constructor(
    private readonly informers: Informers,
    private readonly config: Config,
    private readonly log: Logger,
  ) {
    this.maxBytes = config.limits.watchedMiB * 2 ** 20;
  }

  hasStarted(): boolean {
    return clock.now() > this.startedBy || this.all.every((watch) => watch.hasStarted);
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
    { resource, namespaced, boundMs }: Watched,
    optionsIn: (namespace: string | undefined) => ItemOptions<Item>,
  ): WatchOf<Item> {
    const watches = new Map<string | undefined, LiveWatch<Item>>();
    const namespaces = namespaced ? watchedNamespaces(this.config) : undefined;
    for (const namespace of new Set(namespaces ?? [undefined])) {
      const informer = this.informers.of(resource, namespace);
      const where = { resource: resource.resource, namespace };
      watches.set(namespace, new LiveWatch(informer, where, boundMs, optionsIn(namespace), this.log));
    }
    this.all.push(...watches.values());
    return (namespace) => watches.get(namespaces && namespace);
  }

  close(): void {
    for (const watch of this.all) watch.close();
  }
}
