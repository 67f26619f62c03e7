import type { ApiServerAccess } from '../contract/api-access.js';
import type { Caller, TokenCaller } from '../contract/caller.js';
import type { Manifest } from '../contract/dot-path.js';
import type { Marker } from '../contract/marker.js';
import type { Permission } from '../contract/permission.js';
import type { Subject } from '../contract/subject.js';

/** How a Service is reached, and what that needs from the source. */
export type Reach =
  | { readonly type: 'pods'; pod(namespace: string, name: string): Promise<Manifest | undefined> }
  | { readonly type: 'apiserver'; access(): Promise<ApiServerAccess> }
  | { readonly type: 'as-written' };

/** What aggregation and the front door need, which only a cluster has. */
export interface ControlPlane {
  access(): Promise<ApiServerAccess>;
  authenticationConfigMap(): Promise<Manifest | undefined>;
}

/**
 * Where objects and decisions come from. Nothing here is cached. An object that does not exist is
 * undefined, a denial is a thrown Refusal, and not being able to tell is a thrown Outage.
 */
export interface Source {
  readonly reach: Reach;
  readonly controlPlane?: ControlPlane;
  /** How many API calls have ended with each status, or with `none`. */
  readonly apiCalls?: ReadonlyMap<string, number>;
  /** Reads the subject with the caller's token and nothing else. */
  readAs(caller: TokenCaller, subject: Subject): Promise<Manifest>;
  allows(caller: Caller, subject: Subject, permission: Permission): Promise<boolean>;
  userName(caller: TokenCaller, workspace: string | undefined): Promise<string>;

  // The rest use the gateway's own credential.
  read(subject: Subject): Promise<Manifest | undefined>;
  template(name: string): Promise<Manifest | undefined>;
  service(namespace: string, name: string): Promise<Manifest | undefined>;
  endpointSlices(namespace: string, service: string): Promise<readonly Manifest[]>;
  secret(namespace: string, name: string): Promise<Manifest | undefined>;
  markActivity(marker: Marker, time: Date): Promise<void>;

  /** For a source that can tell when what it answered before has changed. */
  onChange?(listener: () => void): void;
  close(): Promise<void>;
}
