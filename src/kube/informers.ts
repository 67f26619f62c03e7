import type { Collection } from '../contract/collection.js';
import type { Kind } from '../contract/object-ref.js';
import { Informer } from './informer.js';

/** A type of object on an API server. */
export interface Resource extends Pick<Kind, 'group' | 'version' | 'resource'> {
  /** It is read in the cluster where workloads run. */
  readonly isOfRuntime?: boolean;
}

type Listener = (resource: Resource, namespace: string | undefined, informer: Informer) => void;

/** One informer for each resource and namespace, whoever reads it. They use the gateway's own credential. */
export class Informers {
  /** Lets them list. Until then, readers only gather. */
  start = (): void => {};
  private readonly ready = new Promise<void>((resolve) => {
    this.start = resolve;
  });
  private readonly informers = new Map<string, Parameters<Listener>>();
  private readonly listeners: Listener[] = [];

  constructor(
    private readonly collectionOf: (resource: Resource, namespace: string | undefined) => Collection,
  ) {}

  /** Add a reader to it at once. */
  of(resource: Resource, namespace: string | undefined): Informer {
    const key = JSON.stringify([
      resource.isOfRuntime,
      resource.group,
      resource.version,
      resource.resource,
      namespace,
    ]);
    const [, , running] = this.informers.get(key) ?? [];
    if (running) return running;
    const informer = new Informer(this.collectionOf(resource, namespace), this.ready, () =>
      this.informers.delete(key),
    );
    this.informers.set(key, [resource, namespace, informer]);
    for (const listener of this.listeners) listener(resource, namespace, informer);
    return informer;
  }

  /** The listener hears of each informer before its first list. Call this before `start`. */
  listenIn(listener: Listener): void {
    this.listeners.push(listener);
    for (const each of this.informers.values()) listener(...each);
  }
}
