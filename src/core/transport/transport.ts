import type { ApiServerAccess } from '../../contract/api-access.js';
import { Refusal } from '../../contract/refusal.js';
import type { ServicePort } from '../confinement/confine.js';
import type { Candidate, Endpoint } from '../confinement/endpoints.js';
import type { Target } from '../confinement/resolve.js';
import type { Route } from './route.js';

/** A port of a Service that has passed confinement. */
export interface Destination {
  readonly target: Target;
  readonly port: ServicePort;
}

/** Which of a Service's Pods will do for a call. */
export interface PodChoice {
  /** The agent is needed most when the app beside it has crashed, so its Pod need not be ready. */
  readonly isForAgent: boolean;
  /** Why all such calls must reach the same Pod, if they must. */
  readonly needsOnePod: string | undefined;
  /** The call changes one Pod. With several, ready or not, the caller must say which. */
  readonly needsChoice: boolean;
  /** The id of the replica to keep to, or `oldest`. */
  readonly replica: string | undefined;
  /** Then no Pod that is ending will do, and none that does not listen yet. */
  readonly isStarting: boolean;
}

/** What a transport may look up, for one decision. */
export interface WorkloadReads {
  candidates(target: Target, port: ServicePort): Promise<Candidate[]>;
  /** Those of the candidates that pass confinement. */
  confine(namespace: string, candidates: readonly Candidate[]): Promise<Endpoint[]>;
  isListening(endpoint: Endpoint): Promise<boolean>;
  apiServerAccess(): Promise<ApiServerAccess>;
}

/** A way to reach a confined workload. It can give only what confinement has made. */
export interface Transport {
  /** Whether the gateway picks and dials Pods itself. */
  readonly isDirect: boolean;
  /** Throws unless it does. `what` is something that only such a transport can carry or do. */
  requireDirect(what: string): void;
  /** The endpoints for a call. Throws a Refusal if there is none. */
  choose(
    to: Destination,
    choice: PodChoice,
    reads: WorkloadReads,
  ): Promise<Pick<Route, 'endpoints' | 'otherReplicas'>>;
}

export function noEndpoint({ service }: Target, what: string): Refusal {
  return new Refusal(503, 'confine', `Service "${service}" has no ${what}`);
}
