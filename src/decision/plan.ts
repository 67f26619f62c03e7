import type { PageQuery, WatchQuery } from '../contract/collection.js';
import type { Contract, ExecVerb, ServiceVerb } from '../contract/contract.js';
import type { IdleState, IdleStatus } from '../contract/idle-state.js';
import type { MarkerOrReason } from '../contract/marker.js';
import type { ObjectRef } from '../contract/object-ref.js';
import type { PodForm, ShownPod } from '../protocol/pods.js';
import type { Route } from '../relay/route.js';
import type { ObjectRequest } from './access-request.js';
import type { AllowedLink, LinkRequest } from './decide-preview.js';
import type { ReplicaLists } from './list-replicas.js';
import type { PodFeed } from './pod-feed.js';

/** The instance that a plan is for, as it was when the caller was allowed in. */
export interface Instance {
  readonly ref: ObjectRef;
  readonly uid: string | undefined;
  /** When this was decided, by `clock.now()`. */
  readonly seenAt: number;
  readonly contract: Contract;
  readonly activity: MarkerOrReason;
  /** Set if the contract's `idle` is in force. */
  readonly idle?: IdleStatus | undefined;
  /** The verb that was asked for. */
  readonly verb?: string | undefined;
  /** Where the plan's verb led, if it can be a stream. A stream ends when this changes. */
  readonly destination?: string;
}

interface PodsPlan<Query> {
  readonly instance?: undefined;
  readonly feed: PodFeed;
  readonly form: PodForm;
  readonly query: Query;
}

/** What each type of plan holds. Each has one handler, in gateway/verbs. */
export interface Plans {
  index: {
    readonly instance: Instance;
    readonly replicas: ReplicaLists;
    readonly state: IdleState | undefined;
  };
  status: { readonly instance: Instance; readonly json: string };
  http: { readonly instance: Instance; readonly verb: ServiceVerb; readonly route: Route };
  tunnel: { readonly instance: Instance; readonly route: Route };
  exec: { readonly instance: Instance; readonly verb: ExecVerb; readonly route: Route };
  interactiveExec: { readonly instance: Instance; readonly route: Route };
  portForward: { readonly instance: Instance };
  forwardedConnection: Plans['tunnel'];
  podLog: Plans['http'];
  /** `process` is where the synced source's revision can be asked for. */
  podExec: Plans['exec'] & { readonly process: Plan<'http'> | undefined };
  pod: { readonly instance?: undefined; readonly pod: ShownPod; readonly form: PodForm };
  podList: PodsPlan<PageQuery>;
  podWatch: PodsPlan<WatchQuery>;
  /** Only the body names the object, so the handler finishes the decision with `allow`. */
  previewLink: {
    readonly instance?: undefined;
    readonly workspace: string;
    readonly namespace: string | undefined;
    readonly allow: (link: LinkRequest) => Promise<AllowedLink>;
  };
  previewSignIn: { readonly instance: Instance };
  previewSignOut: { readonly instance?: undefined };
  viewDiscovery: { readonly instance?: undefined; readonly json: string };
  discovery: { readonly instance?: undefined };
  passthrough: { readonly instance?: undefined; readonly path: string; readonly route: Route };
}

/** What to do with a request that has passed every check. */
export type Plan<Type extends keyof Plans = keyof Plans> = {
  [Each in Type]: {
    readonly type: Each;
    /** The call of an object's verb that the request came down to, if it was not one itself. Rechecks ask this. */
    readonly asked?: ObjectRequest;
  } & Plans[Each];
}[Type];
