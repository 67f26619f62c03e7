import type { Caller, Identity, TokenCaller } from '../contract/caller.js';
import type { Manifest } from '../contract/dot-path.js';
import type { ObjectRef } from '../contract/object-ref.js';
import type { Permission } from '../contract/permission.js';
import type { AccountName } from '../contract/service-account.js';

/** Says what callers may do. A bad token is a thrown Refusal, and not being able to tell is a thrown Outage. */
export interface Authorizer {
  /** How long an answer may be kept, and so how long a revoked right lasts. */
  readonly ttlMs: number;
  /** Reads the object with the caller's token and nothing else. A denial is a thrown Refusal. */
  readAs(caller: TokenCaller, ref: ObjectRef): Promise<Manifest>;
  allows(caller: Caller, ref: ObjectRef, permission: Permission): Promise<boolean>;
  /** All that `allows` needs in order to decide for this caller without their token. */
  identify(caller: TokenCaller, workspace: string | undefined): Promise<Identity>;
  /** Its metadata, undefined if it is gone, or `unknown` if the gateway may not look. */
  serviceAccount?(account: AccountName): Promise<Manifest | undefined | 'unknown'>;
  /** For an authorizer that can tell when its earlier answers may no longer hold. */
  onChange?(listener: () => void): void;
}
