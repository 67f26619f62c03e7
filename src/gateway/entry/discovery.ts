import type { Config } from '../../config/load.js';
import { isDiscoveryPath } from '../../protocol/discovery.js';
import { openApiPathIn } from '../../protocol/openapi.js';
import type { Authenticator } from './authenticator.js';
import { type Entry, relaysNothing, showStatus } from './entry.js';

/** The list of subresources and the OpenAPI documents, which the API server and kubectl ask for. Nothing is relayed. */
export function discovery(authenticate: Authenticator, { aggregation }: Config): Entry {
  return {
    matches: ({ target, headers }) =>
      isDiscoveryPath(target) ||
      // An API server sends no token. At the front door, a caller with one asks for the cluster's documents.
      (aggregation && openApiPathIn(target) !== undefined && headers.first('authorization') === undefined),
    locate: () => ({ type: 'discovery' }),
    authenticate,
    headers: relaysNothing,
    showError: showStatus,
  };
}
