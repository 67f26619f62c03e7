import type { Config } from '../config/load.js';
import { checkMethod, findVerb, type ServiceVerb, verbsOf } from '../contract/contract.js';
import { field, textAt } from '../contract/dot-path.js';
import { agentVerb, checkReady } from '../contract/exec.js';
import { resolveMarker } from '../contract/marker.js';
import { create, isRead } from '../contract/permission.js';
import { Refusal } from '../contract/refusal.js';
import { resolveTarget, templateNameOf } from '../contract/resolve.js';
import type { Route } from '../relay/route.js';
import { findRoute } from './find-route.js';
import type { Lookups } from './lookups.js';
import type { Instance, Plan, Question } from './plan.js';
import type { Reading } from './reading.js';

export interface DecisionContext {
  readonly config: Config;
  readonly lookups: Lookups;
  readonly reading: Reading;
  /** Asks the same question again. */
  readonly renew: () => Promise<Route>;
}

/** The checks that every request passes, in order. Each throws a Refusal. */
export async function decide(question: Question, context: DecisionContext): Promise<Plan> {
  const { caller, subject, component, verb: verbName, method, upgrade } = question;
  const { config, lookups, reading } = context;
  const require = (subresource: string): Promise<void> =>
    lookups.require(reading, caller, subject, create(subresource));

  // Authorize
  const object = await lookups.object(reading, caller, subject);
  const guardsWrites = config.authorization === 'subresource' && !isRead(method, upgrade);
  if (verbName === 'exec' || (verbName !== undefined && guardsWrites)) await require(verbName);

  // Contract
  const contract = subject.kind.contract ?? (await lookups.contract(reading, templateNameOf(object)));
  const uid = textAt(object, 'metadata.uid');
  const activity = resolveMarker(subject, object, contract);
  const instance: Instance = { subject, uid, seenAt: performance.now(), contract, activity };
  if (verbName === undefined) {
    verbsOf(contract, component);
    checkMethod({ type: 'status', methods: ['GET'] }, 'the index', method, upgrade);
    return { type: 'index', instance };
  }
  const verb = findVerb(contract, component, verbName);
  // Only the contract can tell that a verb is a tunnel.
  if (verb.type === 'tunnel') await require('portforward');

  // Method
  checkMethod(verb, verbName, method, upgrade);
  if (verb.type === 'status')
    return { type: 'status', instance, json: JSON.stringify(field(object, 'status') ?? {}) };

  // Resolve and confine
  const routeTo = (serviceVerb: ServiceVerb): Promise<Route> =>
    findRoute(resolveTarget(subject, object, contract, serviceVerb), serviceVerb, context);
  if (verb.type !== 'exec') return { type: verb.type, instance, verb, route: await routeTo(verb) };

  const agent = agentVerb(contract, verb);
  if (contract.template !== undefined)
    checkReady(object, config.exec.networkPhaseTemplates.includes(contract.template));
  const route = await routeTo(agent);
  if (route.endpoints.length > 1) {
    reading.doubt();
    throw new Refusal(
      409,
      'confine',
      `exec sessions live in one Pod, but ${route.endpoints.length} endpoints are ready`,
    );
  }
  return { type: 'exec', instance, verb, route };
}
