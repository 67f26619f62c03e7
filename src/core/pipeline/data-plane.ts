import { parseAddress } from '../../contract/address.js';
import { type Catalog, locate } from '../../contract/object-ref.js';
import type { Authenticator } from '../auth/authenticator.js';
import { type Entry, showStatus } from '../call/entry.js';
import { podOptionsIn } from '../call/object-request.js';
import { parseReplica } from '../confinement/replicas.js';
import type { TrustedProxies } from '../relay/forwarded.js';
import { headersForCaller, headersForWorkload } from '../relay/headers.js';
import { mapLocation } from '../relay/paths.js';

/** An object's verbs and its index, in both address forms. It also refuses whatever no other entry matches. */
export function dataPlane(catalog: Catalog, authenticate: Authenticator, proxies: TrustedProxies): Entry {
  return {
    matches: () => true,
    locate(call) {
      const address = parseAddress(call.head.target, call.head.upgrade !== undefined);
      call.address = address;
      const ref = locate(address, catalog);
      call.workspace = ref.workspace;
      const replica = parseReplica(call.head.headers.get('sluice-replica'));
      const { component, verb, query } = address;
      const mayHavePods = query !== '' && (!ref.kind.contract || ref.kind.contract.pods);
      return { ref, component, verb, replica, pod: mayHavePods ? podOptionsIn(verb, query) : undefined };
    },
    authenticate,
    headers: {
      request: (call) => headersForWorkload(call, call.objectAddress.prefix, proxies),
      response: (call, headers, endpoint, upstreamPath) =>
        headersForCaller(headers, (location) =>
          mapLocation(location, endpoint, upstreamPath, call.objectAddress),
        ),
    },
    showError: showStatus,
  };
}
