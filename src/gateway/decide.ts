import type { Config } from '../config/load.js';
import { checkMethod, type ExecVerb, findVerb, GET_ONLY, type Verb, verbsOf } from '../contract/contract.js';
import { type Manifest, textAt } from '../contract/dot-path.js';
import { agentVerb } from '../contract/exec.js';
import { resolveMarker } from '../contract/marker.js';
import { checkMember, visibleStatus } from '../contract/members.js';
import { create, isRead } from '../contract/permission.js';
import { Refusal } from '../contract/refusal.js';
import { resolveTarget, templateNameOf } from '../contract/resolve.js';
import type { Route } from '../relay/route.js';
import { findRoute } from './find-route.js';
import type { Lookups } from './lookups.js';
import type { Instance, Plan, Question } from './plan.js';
import type { Reading } from './reading.js';

export interface CheckContext {
  readonly config: Config;
  readonly lookups: Lookups;
  readonly reading: Reading;
}

export interface DecisionContext extends CheckContext {
  /** Asks the same question again. */
  readonly renew: () => Promise<Route>;
}

interface Allowed {
  readonly instance: Instance;
  readonly object: Manifest;
  /** Absent for the index. */
  readonly verb: Verb | undefined;
}

/** The checks that every request passes, in order. Each throws a Refusal. */
export async function decide(question: Question, context: DecisionContext): Promise<Plan> {
  const { instance, object, verb } = await allow(question, context);
  if (!verb) return { type: 'index', instance };
  if (verb.type === 'status')
    return { type: 'status', instance, json: JSON.stringify(visibleStatus(instance.subject, object)) };
  if (verb.type === 'exec')
    return { type: 'exec', instance, verb, route: await routeToAgent(instance, object, verb, context) };

  const target = resolveTarget(instance.subject, object, instance.contract, verb);
  return { type: verb.type, instance, verb, route: await findRoute(target, verb, context) };
}

/** The same checks for an open stream, less the endpoints: it has its Pod, which may be draining by now. */
export async function recheck(question: Question, context: CheckContext): Promise<Instance> {
  const { lookups, reading } = context;
  const { instance, object, verb } = await allow(question, context);
  if (verb?.type !== 'http' && verb?.type !== 'tunnel')
    throw new Refusal(409, 'contract', 'the verb has changed');
  const target = resolveTarget(instance.subject, object, instance.contract, verb);
  await lookups.servicePort(reading, target);
  await lookups.token(reading, target);
  return instance;
}

async function allow(question: Question, { config, lookups, reading }: CheckContext): Promise<Allowed> {
  const { caller, subject, component, verb: verbName, method, upgrade } = question;
  const require = (subresource: string): Promise<void> =>
    lookups.require(reading, caller, subject, create(subresource));

  // Authorize
  const object = await lookups.object(reading, caller, subject);
  checkMember(subject, object);
  const guardsWrites = config.authorization === 'subresource' && !isRead(method, upgrade);
  if (verbName === 'exec' || (verbName !== undefined && guardsWrites)) await require(verbName);

  // Contract
  const contract = subject.kind.contract ?? (await lookups.contract(reading, templateNameOf(object)));
  if (verbName === undefined) verbsOf(contract, component);
  const verb = verbName === undefined ? undefined : findVerb(contract, component, verbName);
  // Only the contract can tell that a verb is a tunnel.
  if (verb?.type === 'tunnel') await require('portforward');

  // Method
  checkMethod(verb ?? GET_ONLY, verbName ?? 'the index', method, upgrade);

  const uid = textAt(object, 'metadata.uid');
  const activity = resolveMarker(subject, object, contract);
  return { instance: { subject, uid, seenAt: performance.now(), contract, activity }, object, verb };
}

async function routeToAgent(
  { subject, contract }: Instance,
  object: Manifest,
  exec: ExecVerb,
  context: DecisionContext,
): Promise<Route> {
  const verb = agentVerb(contract, exec, object, context.config.exec.networkPhaseTemplates);
  const route = await findRoute(resolveTarget(subject, object, contract, verb), verb, context);
  if (route.endpoints.length === 1) return route;
  route.doubt();
  throw new Refusal(
    409,
    'confine',
    `exec sessions live in one Pod, but ${route.endpoints.length} endpoints are ready`,
  );
}
