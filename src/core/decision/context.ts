import type { Config } from '../../config/config.js';
import type { Contract, ExecVerb, ServiceVerb, StatusVerb, Verb } from '../../contract/contract.js';
import type { Manifest } from '../../contract/dot-path.js';
import type { Instance } from '../call/instance.js';
import type { ObjectRequest } from '../call/object-request.js';
import type { Plan } from '../call/plan.js';
import type { Endpoint } from '../confinement/endpoints.js';
import type { Route } from '../transport/route.js';
import type { Transport } from '../transport/transport.js';
import type { Described } from './checks.js';
import type { Lookups } from './lookups.js';

/** What one decision works with. */
export interface DecisionContext {
  readonly config: Config;
  readonly transport: Transport;
  readonly hooks: readonly DecisionHooks[];
  readonly lookups: Lookups;
  /** Decides again, for a route that has failed. Absent if the plan will never be relayed on. */
  readonly renew?: () => Promise<Route>;
}

/** A request, and the verbs that it may mean, once it is known whether the agent or the object's Pods serve it. */
export interface Settled {
  readonly request: ObjectRequest;
  readonly contract: Contract;
}

/** A request that has passed the checks that need no workload. */
export interface Allowed<Of extends Verb | undefined = Verb | undefined> extends Described, Settled {
  readonly instance: Instance;
  /** Absent for the index. */
  readonly verb: Of;
}

/** Finishes the decision. The plan is kept, so it must not close over the object or the context. */
export type VerbPlanner<Of extends Verb | undefined> = (
  request: ObjectRequest,
  allowed: Allowed<Of>,
  context: DecisionContext,
) => Promise<Plan>;

/** Where a feature takes part in decisions. None of these runs for a request whose plan is at hand. */
export interface DecisionHooks {
  /** The types of verb that it serves. */
  readonly verbs?: {
    readonly index?: VerbPlanner<undefined>;
    readonly status?: VerbPlanner<StatusVerb>;
    readonly http?: VerbPlanner<ServiceVerb>;
    readonly tunnel?: VerbPlanner<ServiceVerb>;
    readonly files?: VerbPlanner<ServiceVerb>;
    readonly exec?: VerbPlanner<ExecVerb>;
  };
  /** For a contract with `pods`. */
  readonly pods?: {
    settle(request: ObjectRequest, described: Described, context: DecisionContext): Promise<Settled>;
    /** These two are for each verb that `isOfPods`, whatever its type. */
    readonly plan: VerbPlanner<ServiceVerb | ExecVerb>;
    recheck(allowed: Allowed<ServiceVerb | ExecVerb>, context: DecisionContext): Promise<Instance>;
  };
  /** Throws a Refusal for an object that is not to be served. Rechecks call it too. */
  checkObject?(object: Manifest): void;
  /** Notes on the instance what the feature needs of its object, which is not kept. */
  inspect?(instance: Instance, object: Manifest): void;
  /** What is cached of an object's workload is used only while this stays the same. */
  incarnationOf?(object: Manifest): unknown;
  /** Throws a Refusal for Pods that are not to be used. */
  checkEndpoints?(request: ObjectRequest, allowed: Allowed, endpoints: readonly Endpoint[]): void;
  /** The error to throw in place of one that came of looking for the workload. */
  explainUnresolved?(error: unknown, instance: Instance, request: ObjectRequest): unknown;
}

export function explainUnresolved(
  error: unknown,
  instance: Instance,
  request: ObjectRequest,
  { hooks }: DecisionContext,
): unknown {
  return hooks.reduce((last, each) => each.explainUnresolved?.(last, instance, request) ?? last, error);
}
