import { type Offer, offersIn } from '../client/offers.js';
import type { VerbCheck, VerbSummary } from '../protocol/index-document.js';
import { durationInWords } from '../support/duration.js';
import { type ClientFlags, callObject } from './connect.js';
import { printPods } from './describe-pods.js';
import { INSTANCES } from './kinds.js';
import { printTable } from './terminal.js';

export async function describe(
  target: string,
  flags: ClientFlags & { output: 'table' | 'json'; check?: boolean },
): Promise<void> {
  const { replica, check } = flags;
  const { index, route } = await callObject(target, flags, async (client, ref) => ({
    index: await client.describe(ref, { check }),
    // With --server, there is none to choose.
    route: flags.server ? undefined : await client.route(),
  }));
  const pods = index.pods?.filter(
    (pod) => replica === undefined || [pod.replica, pod.name].includes(replica),
  );
  const offers = offersIn(index);
  const owners = [...(pods ? [] : [['-', index] as const]), ...Object.entries(index.components)];
  const replicas = owners
    .flatMap(([component, { replicas = [] }]) => replicas.map((id) => [component, id]))
    .filter(([, id]) => id === (replica ?? id));
  if (replica !== undefined && replicas.length === 0 && !pods?.length)
    throw new Error(`${index.name} has no replica "${replica}"`);
  if (flags.output === 'json') {
    console.log(JSON.stringify({ ...index, route: route?.route }, null, 2));
    return;
  }
  const { lastActivity = 'none that this replica knows of', idleDeadline, reason } = index.activity;
  const { lastCall, suspendAt, notSuspended } = index.activity;
  const facts = {
    'Name:': index.name,
    'Resource:': index.resource === INSTANCES ? undefined : index.resource,
    'Namespace:': index.namespace,
    'Template:': index.template,
    'Route:': route && `${route.route} (${route.server})`,
    'State:': index.state,
    'Last activity:': lastActivity,
    'Last call:': lastCall && (lastCall.verb ? `${lastCall.verb} (${lastCall.type})` : lastCall.type),
    'Suspends in:': suspendAt && `${durationInWords(Date.parse(suspendAt) - Date.now())}, at ${suspendAt}`,
    'Not suspended:': notSuspended,
    'Idle deadline:': idleDeadline,
    'Not recorded:': reason,
  };
  printTable(Object.entries(facts).flatMap(([label, value]) => (value ? [[label, value]] : [])));
  console.log();
  if (flags.check)
    printTable([['COMPONENT', 'VERB', 'ALLOWED', 'REACHABLE', 'CAUSE'], ...offers.map(checkRow)]);
  else printTable([['COMPONENT', 'VERB', 'METHODS', 'FLAGS'], ...offers.map(offerRow)]);
  if (pods) printPods(pods);
  else if (offers.some(({ summary }) => summary.pods))
    console.log('\nThe gateway cannot list the Pods; --check says why.');
  if (replicas.length === 0) return;
  console.log();
  printTable([['COMPONENT', 'REPLICA'], ...replicas]);
}

function offerRow({ component = '-', verb, summary }: Offer): string[] {
  return [component, verb, summary.methods.join(','), flagsOf(summary)];
}

function checkRow({ component = '-', verb, summary }: Offer): string[] {
  const { allowed, denied, reachable, step, cause = '' }: VerbCheck = summary.check ?? {};
  return [
    component,
    verb,
    denied ? `not ${denied.join(',')}` : inWords(allowed),
    inWords(reachable),
    step ? `${step}: ${cause}` : cause,
  ];
}

function inWords(answer: boolean | undefined): string {
  return answer === undefined ? 'unknown' : answer ? 'yes' : 'no';
}

function flagsOf({ methods: _methods, ...flags }: VerbSummary): string {
  const set = Object.entries(flags).filter(([, value]) => value);
  return set.map(([name, value]) => (value === true ? name : `${name}=${value}`)).join(',');
}
