import type { Caller } from '../../contract/caller.js';
import type { Verb } from '../../contract/contract.js';
import type { Route } from '../transport/route.js';
import type { Call } from './call.js';
import type { Instance } from './instance.js';
import type { ObjectRequest } from './object-request.js';

/** What to do with a request that has passed every check. One plan may serve many calls. */
export interface Plan {
  /** As records and metrics name it, such as `http`. */
  readonly type: string;
  readonly instance?: Instance | undefined;
  readonly verb?: Verb | undefined;
  /** Set if it reaches the instance's workload. */
  readonly route?: Route | undefined;
  /** For records. Default: the route's. */
  readonly target?: string;
  /** Its calls can stay open for ever, and so are rechecked. */
  readonly hasNoDeadline?: boolean;
  /** Its calls are recorded even if they only read. */
  readonly isAlwaysRecorded?: boolean;
  /** What the request came down to, if its entry did not name a verb of an object. Rechecks ask this. */
  readonly resolvedRequest?: ObjectRequest;
  /** What it holds in memory beyond a usual plan. */
  readonly bytes?: number;
  /** By now the call has passed every check and limit. It may throw a Refusal, or reject with one. */
  serve(call: Call, caller: Caller): Promise<void> | void;
}

/** A document of the gateway's own. */
export function jsonPlan(type: string, json: string): Plan {
  return { type, serve: (call) => call.respondJson(200, json) };
}
