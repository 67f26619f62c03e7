import type { Caller } from '../contract/caller.js';
import type { Contract, ExecVerb, ServiceVerb } from '../contract/contract.js';
import type { MarkerOrReason } from '../contract/marker.js';
import type { Subject } from '../contract/subject.js';
import type { Route } from '../relay/route.js';

/** All that a decision depends on. */
export interface Question {
  readonly caller: Caller;
  readonly subject: Subject;
  readonly component: string | undefined;
  /** Absent for the index. */
  readonly verb: string | undefined;
  readonly method: string;
  /** The protocols on offer, if the request is an upgrade. */
  readonly upgrade: string | undefined;
}

/** The instance that a plan is for, as it was when the caller was allowed in. */
export interface Instance {
  readonly subject: Subject;
  readonly uid: string | undefined;
  /** When this was decided, by `performance.now()`. */
  readonly seenAt: number;
  readonly contract: Contract;
  readonly activity: MarkerOrReason;
}

/** What to do with a request that has passed every check. */
export type Plan = { readonly instance: Instance } & (
  | { readonly type: 'index' }
  | { readonly type: 'status'; readonly json: string }
  | { readonly type: 'http' | 'tunnel'; readonly verb: ServiceVerb; readonly route: Route }
  | { readonly type: 'exec'; readonly verb: ExecVerb; readonly route: Route }
);

/** No part can hold a space: each comes from a request line or is a hash. */
export function keyOf({ caller, subject, component = '', verb = '', method, upgrade }: Question): string {
  const switching =
    upgrade === undefined ? '' : upgrade.toLowerCase() === 'websocket' ? 'websocket' : 'other';
  return `${caller.key} ${subject.key} ${component} ${verb} ${method} ${switching}`;
}
