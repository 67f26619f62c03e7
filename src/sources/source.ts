import type { ApiServerAccess } from '../contract/api-access.js';
import type { Collection } from '../contract/collection.js';
import type { Manifest } from '../contract/dot-path.js';
import type { ObjectRef } from '../contract/object-ref.js';
import type { ApiServer } from '../kube/api-server.js';
import type { Informers } from '../kube/informers.js';
import type { Authorizer } from './authorizer.js';
import type { ObjectWriter } from './kubernetes/writer.js';
import type { ObjectStore } from './object-store.js';
import type { Watching } from './watching.js';

/** What aggregation and the API passthrough need, which only a cluster has. */
export interface ControlPlane {
  access(): Promise<ApiServerAccess>;
  authenticationConfigMap(): Promise<Manifest | undefined>;
}

/** An object in the cluster where workloads run. */
export interface RuntimeObject {
  readonly apiVersion: string;
  readonly resource: string;
  readonly namespace: string;
  readonly name: string;
}

/** A cluster, or a directory of files that stands for one. Only `watching` answers from memory. */
export interface Source {
  readonly authorizer: Authorizer;
  readonly store: ObjectStore;
  readonly watching?: Watching | undefined;
  readonly informers?: Informers;
  readonly controlPlane?: ControlPlane;
  /** The API server of the cluster where workloads run, for the gateway's own objects. */
  readonly runtime?: ApiServer;
  /** Only a cluster has one, and kcp does not. */
  readonly writer?: ObjectWriter | undefined;
  /** How many API calls have ended with each status, or with `none`. */
  readonly apiCalls?: ReadonlyMap<string, number>;
  /** The objects of the ref's kind and namespace, read with the token if there is one. Check the caller's right first. */
  collection(ref: ObjectRef, token: string | undefined): Collection;
  annotate(object: RuntimeObject, annotations: Readonly<Record<string, string>>): Promise<void>;
  close(): Promise<void>;
}
