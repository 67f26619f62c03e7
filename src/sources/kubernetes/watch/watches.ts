import type { Logger } from 'pino';
import type { Informers, Resource } from '../../../kube/informers.js';
import { type ItemOptions, LiveWatch } from './live-watch.js';

export interface Watched {
  readonly resource: Resource;
  readonly namespaced: boolean;
  readonly boundMs: number;
}

/** The watch that covers a namespace of one resource, if any does. */
export type WatchOf<Item> = (namespace: string | undefined) => LiveWatch<Item> | undefined;

/** Starts watches, one for each resource or for each of its namespaces, and keeps them until it is closed. */
export class Watches {
  readonly all: LiveWatch<unknown>[] = [];

  constructor(
    private readonly informers: Informers,
    private readonly namespaces: readonly string[] | undefined,
    private readonly log: Logger,
  ) {}

  follow<Item>(
    { resource, namespaced, boundMs }: Watched,
    optionsIn: (namespace: string | undefined) => ItemOptions<Item>,
  ): WatchOf<Item> {
    const start = (namespace: string | undefined): LiveWatch<Item> => {
      const scope = { resource: resource.resource, namespace, boundMs };
      const watch = new LiveWatch(
        this.informers.of(resource, namespace),
        scope,
        optionsIn(namespace),
        this.log,
      );
      this.all.push(watch);
      return watch;
    };
    if (!namespaced || !this.namespaces) {
      const watch = start(undefined);
      return () => watch;
    }
    const watches = new Map([...new Set(this.namespaces)].map((namespace) => [namespace, start(namespace)]));
    return (namespace) => watches.get(namespace ?? '');
  }

  close(): void {
    for (const watch of this.all) watch.close();
  }
}
