import type { ApiServerAccess } from '../contract/api-access.js';
import type { Manifest } from '../contract/dot-path.js';
import type { ObjectRef } from '../contract/object-ref.js';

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
  object(ref: ObjectRef): Promise<Manifest | undefined>;
  template(name: string): Promise<Manifest | undefined>;
  service(namespace: string, name: string): Promise<Manifest | undefined>;
  endpointSlices(namespace: string, service: string): Promise<readonly Manifest[]>;
  secret(namespace: string, name: string): Promise<Manifest | undefined>;
  /** For a store that can tell when its earlier answers may no longer hold. */
  onChange?(listener: () => void): void;
}
