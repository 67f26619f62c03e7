import { AuthorizationV1Api } from '@kubernetes/client-node';
import { detailOf } from '../../contract/refusal.js';
import type { Right } from '../../core/rights.js';
import type { ApiServer } from '../../kube/api-server.js';
import { Semaphore } from '../../support/semaphore.js';
import { apiOf } from './kubernetes-api.js';
import { reportOn, type Status } from './report.js';

const REVIEWS_AT_ONCE = 16;
const MAX_NAMED = 5;

const { ok, fail } = reportOn('right');

interface Reviewed {
  readonly verb: string;
  readonly namespace: string | undefined;
  readonly isAllowed: boolean;
}

/** Asks the API server about each verb, in each namespace. Undefined is the whole cluster. A failure is given in words. */
export function review(
  server: ApiServer,
  { group, resource, name, verbs }: Right,
  namespaces: readonly (string | undefined)[],
): Promise<Reviewed[] | string> {
  const [parent, subresource] = resource.split('/');
  const api = apiOf(AuthorizationV1Api, server);
  const inFlight = new Semaphore(REVIEWS_AT_ONCE);
  const reviews = namespaces.flatMap((namespace) =>
    verbs.map(async (verb) => {
      const spec = { resourceAttributes: { group, resource: parent, subresource, name, namespace, verb } };
      const { status } = await inFlight.run(() => api.createSelfSubjectAccessReview({ body: { spec } }));
      return { verb, namespace, isAllowed: status?.allowed === true };
    }),
  );
  return Promise.all(reviews).catch(detailOf);
}

/** Each verb on a resource once, with all that need it. Verbs that the same things need stay together. */
export function eachOnce(rights: readonly Right[]): Right[] {
  const placeOf = ({ cluster, group, resource, name, namespaces }: Right): string =>
    JSON.stringify([cluster, group, resource, name, namespaces]);
  const places = rights.map(placeOf);
  const merged = new Map<string, Right>();
  for (const [index, right] of rights.entries()) {
    const alike = rights.filter((_, other) => places[other] === places[index]);
    for (const verb of right.verbs) {
      const needs = alike.filter(({ verbs }) => verbs.includes(verb));
      if (needs[0] !== right) continue;
      const purpose = someOf([...new Set(needs.map((each) => each.purpose))]);
      const key = places[index] + purpose;
      const verbs = [...(merged.get(key)?.verbs ?? []), verb];
      merged.set(key, { ...(needs.find(({ chartValue }) => chartValue) ?? right), verbs, purpose });
    }
  }
  return [...merged.values()];
}

export async function checkRight(server: ApiServer, right: Right): Promise<Status> {
  const { group, resource, name, verbs, namespaces, purpose } = right;
  const what = `${resource}${group && ` in API group ${group}`}${name ? ` named ${name}` : ''}`;
  const answers = await review(server, right, namespaces ?? [undefined]);
  if (typeof answers === 'string')
    return fail(`cannot ask about ${what}: ${answers}`, 'let the gateway create selfsubjectaccessreviews');
  const denied = answers.filter(({ isAllowed }) => !isAllowed);
  if (denied.length === 0)
    return ok(`may ${verbs.join(', ')} ${what} ${inWords(namespaces)}, for ${purpose}`);
  const lacked = [...new Set(denied.map(({ verb }) => verb))];
  const where = namespaces && [...new Set(denied.flatMap(({ namespace }) => namespace ?? []))];
  return fail(`may not ${lacked.join(', ')} ${what} ${inWords(where)}, for ${purpose}`, fixOf(right));
}

export function inWords(namespaces: readonly string[] | undefined): string {
  return namespaces ? `in ${someOf(namespaces)}` : 'cluster-wide';
}

function someOf(names: readonly string[]): string {
  const more = names.length - MAX_NAMED;
  return `${names.slice(0, MAX_NAMED).join(', ')}${more > 0 ? ` and ${more} more` : ''}`;
}

function fixOf({ namespaces, chartValue }: Right): string {
  const grant = `grant it to the gateway with a ${namespaces ? 'RoleBinding there' : 'ClusterRoleBinding'}`;
  return chartValue ? `${grant}. With the chart, set ${chartValue}` : grant;
}
