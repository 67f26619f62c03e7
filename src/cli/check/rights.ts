import { AuthorizationV1Api } from '@kubernetes/client-node';
import { detailOf } from '../../contract/refusal.js';
import type { Right } from '../../core/rights.js';
import type { ApiServer } from '../../kube/api-server.js';
import { Semaphore } from '../../support/semaphore.js';
import { type Finding, findingsAbout } from './finding.js';
import { apiOf } from './kubernetes-api.js';

const REVIEWS_AT_ONCE = 16;
const MAX_NAMED = 5;

const { ok, fail } = findingsAbout('right');

/** Asks the API server about each verb, in each namespace. */
export async function checkRight(server: ApiServer, right: Right): Promise<Finding> {
  const { group, resource, name, verbs, namespaces, purpose } = right;
  const what = `${resource}${group && ` in API group ${group}`}${name ? ` named ${name}` : ''}`;
  const inFlight = new Semaphore(REVIEWS_AT_ONCE);
  const reviews = (namespaces ?? [undefined]).flatMap((namespace) =>
    verbs.map(async (verb) => ({
      verb,
      namespace,
      isAllowed: await inFlight.run(() => isAllowed(server, right, verb, namespace)),
    })),
  );
  const answers = await Promise.all(reviews).catch(detailOf);
  if (typeof answers === 'string')
    return fail(`cannot ask about ${what}: ${answers}`, 'let the gateway create selfsubjectaccessreviews');
  const denied = answers.filter(({ isAllowed }) => !isAllowed);
  if (denied.length === 0)
    return ok(`may ${verbs.join(', ')} ${what} ${inWords(namespaces)}, for ${purpose}`);
  const lacked = [...new Set(denied.map(({ verb }) => verb))];
  const where = namespaces && [...new Set(denied.flatMap(({ namespace }) => namespace ?? []))];
  return fail(`may not ${lacked.join(', ')} ${what} ${inWords(where)}, for ${purpose}`, fixOf(right));
}

async function isAllowed(
  server: ApiServer,
  { group, resource: path, name }: Right,
  verb: string,
  namespace: string | undefined,
): Promise<boolean> {
  const [resource, subresource] = path.split('/');
  const spec = { resourceAttributes: { group, resource, subresource, name, namespace, verb } };
  const review = await apiOf(AuthorizationV1Api, server).createSelfSubjectAccessReview({ body: { spec } });
  return review.status?.allowed === true;
}

function inWords(namespaces: readonly string[] | undefined): string {
  if (!namespaces) return 'cluster-wide';
  const more = namespaces.length - MAX_NAMED;
  return `in ${namespaces.slice(0, MAX_NAMED).join(', ')}${more > 0 ? ` and ${more} more` : ''}`;
}

function fixOf({ cluster, namespaces, chartValue }: Right): string {
  const grant = `grant it to the gateway with a ${namespaces ? 'RoleBinding there' : 'ClusterRoleBinding'}`;
  if (chartValue) return `${grant}. With the chart, set ${chartValue}`;
  if (cluster === 'runtime' && !namespaces)
    return `${grant}. If its rights are narrowed on purpose, list the namespaces in kubernetes.namespaces`;
  return grant;
}
