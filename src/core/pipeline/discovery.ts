import type { Config } from '../../config/config.js';
import { checkMethod, GET_ONLY } from '../../contract/contract.js';
import { discoveryDocument, isDiscoveryPath } from '../../protocol/discovery.js';
import { openApiDocuments, openApiPathIn } from '../../protocol/openapi.js';
import type { Authenticator } from '../auth/authenticator.js';
import { type Entry, relaysNothing, showStatus } from '../call/entry.js';
import { jsonPlan } from '../call/plan.js';
import type { Planner } from '../decision/planner.js';

/** The list of subresources and the OpenAPI documents, which the API server and kubectl ask for. Nothing is relayed. */
export function discovery(
  authenticate: Authenticator,
  { aggregation, catalog }: Config,
  planner: Pick<Planner, 'checkToken'>,
): Entry {
  const document = discoveryDocument(catalog);
  const openApi = openApiDocuments(catalog);
  return {
    matches: ({ target, headers }) =>
      isDiscoveryPath(target) ||
      // An API server sends no token. A caller with one asks for the cluster's documents.
      (aggregation && openApiPathIn(target) !== undefined && headers.first('authorization') === undefined),
    locate:
      ({ head: { method, upgrade, target } }) =>
      async (caller) => {
        checkMethod(GET_ONLY, 'discovery', method, upgrade);
        // On kcp, a token is good only in some workspace, and this address need name none.
        if (catalog.workspace !== undefined) await planner.checkToken(caller, catalog.workspace);
        return jsonPlan('discovery', openApi.get(openApiPathIn(target)) ?? document);
      },
    // An API server that is refused discovery takes the whole aggregated API for down.
    isForApiServer: true,
    authenticate,
    headers: relaysNothing,
    showError: showStatus,
  };
}
