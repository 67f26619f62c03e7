import { type Address, parseAddress } from '../../contract/address.js';
import { type Catalog, locate } from '../../contract/object-ref.js';
import type { Authenticator } from '../auth/authenticator.js';
import type { Call } from '../call/call.js';
import { type Entry, showStatus } from '../call/entry.js';
import { type ObjectScope, podOptionsIn } from '../call/object-request.js';
import { parseReplica } from '../confinement/replicas.js';
import type { TrustedProxies } from '../relay/forwarded.js';
import { headersForCaller, headersForWorkload } from '../relay/headers.js';
import { mapLocation } from '../relay/paths.js';

/** An object's verbs and its index, in both address forms. It also refuses whatever no other entry matches. */
export function dataPlane(catalog: Catalog, authenticate: Authenticator, proxies: TrustedProxies): Entry {
  return {
    matches: () => true,
    locate: (call) => scopeAt(call, parseAddress(call.head.target, call.head.upgrade !== undefined), catalog),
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

/** What the address is about, which it notes on the call. */
export function scopeAt(call: Call, address: Address, catalog: Catalog): ObjectScope {
  call.address = address;
  const ref = locate(address, catalog);
  call.workspace = ref.workspace;
  const replica = parseReplica(call.head.headers.get('sluice-replica'));
  const { component, verb, query } = address;
  const hasOptions = query !== '' && (!ref.kind.contract || ref.kind.contract.pods || verb === 'portforward');
  return { ref, component, verb, replica, pod: hasOptions ? podOptionsIn(verb, query) : undefined };
}
