import type { ApiServerAccess } from '../contract/api-access.js';
import { jsonOf, type Manifest } from '../contract/dot-path.js';
import type { Labels } from '../contract/labels.js';
import type { Kind, ObjectRef } from '../contract/object-ref.js';
import type { Resource } from '../kube/informers.js';

/** A resource whose objects are picked by their labels. One value serves for the life of the gateway. */
export interface Selectable<Item> {
  readonly resource: Resource;
  readonly namespaced: boolean;
  /** Those that every object of interest carries. */
  readonly labels?: Labels | undefined;
  /** What to keep of an object. */
  convert(object: Manifest): Item;
  /** Absent if none is ever picked by its labels. */
  labelsOf?(item: Item): Labels;
}

export type ObjectListener = (kind: Kind, object: Manifest) => void;

export interface Selector {
  readonly labels?: Labels | undefined;
  /** A field selector. With one, even an empty one, no watch is kept. */
  readonly fields?: string | undefined;
}

export interface Selection<Item> {
  readonly items: readonly Item[];
  /** Roughly what they hold in memory. */
  readonly bytes: number;
}

/** Parsed JSON takes about three times the room of its text. */
export function bytesOfItem(item: unknown): number {
  return (jsonOf(item)?.length ?? Infinity) * 3;
}

/**
 * Reads objects with the gateway's own credential. One that does not exist is undefined, and not being
 * able to tell is a thrown Outage.
 */
export interface ObjectStore {
  /** How long an answer may be kept. */
  readonly ttlMs: {
    /** Instances, Templates, EndpointSlices and the gateway's credential. */
    readonly volatile: number;
    /** Services, Pods and Secrets. They change rarely, and a failed connect or, for a Secret, a 401 shows when they have. */
    readonly stable: number;
  };
  /** Absent for files, whose endpoints the operator has written, and where there is no Pod to ask. */
  readonly pod?: ((namespace: string, name: string) => Promise<Manifest | undefined>) | undefined;
  /** Of the API server of the cluster where workloads run. */
  readonly runtimeAccess?: (() => Promise<ApiServerAccess>) | undefined;
  /** In one namespace or, with none, in all. Absent for files. */
  select?<Item>(
    from: Selectable<Item>,
    namespace: string | undefined,
    selector: Selector,
  ): Promise<Selection<Item>>;
  object(ref: ObjectRef): Promise<Manifest | undefined>;
  template(name: string): Promise<Manifest | undefined>;
  service(namespace: string, name: string): Promise<Manifest | undefined>;
  endpointSlices(namespace: string, service: string): Promise<readonly Manifest[]>;
  secret(namespace: string, name: string): Promise<Manifest | undefined>;
  /** For a store that can tell when its earlier answers may no longer hold. */
  onChange?(listener: () => void): void;
  /** For a store that follows objects. The listener hears of each that is new to it or may have changed. */
  onObject?(listener: ObjectListener): void;
}
