import { type Address, checkAddress, parseAddress, splitTarget } from '../../contract/address.js';
import { Refusal } from '../../contract/refusal.js';
import type { Call } from '../../core/call/call.js';
import { type Entry, headersOf, showStatus } from '../../core/call/entry.js';
import type { Endpoint } from '../../core/confinement/endpoints.js';
import type { Core } from '../../core/core.js';
import type { Feature } from '../../core/feature.js';
import { dataPlane, scopeAt } from '../../core/pipeline/data-plane.js';
import { headersForCaller, headersForWorkload } from '../../core/relay/headers.js';
import { pathAt, resolveLocation, restOf } from '../../core/relay/paths.js';
import { isGrpcCall } from '../../protocol/grpc.js';
import { statusOf } from './status.js';

const ADDRESS_HEADER = 'sluice-address';
const ADDRESS = /^\/[!-~]*$/;
/** A service and a method. Every address has more segments. */
const METHOD_PATH = /^\/[^/]+\/[^/]+$/;

/** What gRPC's clients need: an address outside the path, to which they cannot add, and refusals that they can read. */
export const grpc: Feature = { start: (core) => ({ entries: [entry(core)] }) };

function entry(core: Core): Entry {
  const { config, authenticate, proxies } = core;
  const byPath = dataPlane(config.catalog, authenticate, proxies);
  // The API server has authorized the caller for the path.
  const addressOf = ({ head, exchange }: Call): string | undefined =>
    core.isFromApiServer(exchange) ? undefined : head.headers.get(ADDRESS_HEADER);
  return {
    isAskedLast: true,
    matches: (head) => head.headers.first(ADDRESS_HEADER) !== undefined || isGrpcCall(head),
    locate(call) {
      const address = addressOf(call);
      if (address === undefined && METHOD_PATH.test(call.head.target))
        throw new Refusal(400, 'parse', "a gRPC call needs the header Sluice-Address, with its verb's path");
      return address === undefined
        ? byPath.locate(call)
        : scopeAt(call, joined(address, call), config.catalog);
    },
    authenticate,
    headers: {
      request: (call) =>
        addressOf(call) === undefined ? byPath.headers.request(call) : headersForWorkload(call, '', proxies),
      response: (call, headers, endpoint, upstreamPath) =>
        addressOf(call) === undefined
          ? byPath.headers.response(call, headers, endpoint, upstreamPath)
          : headersForCaller(headers, (location) =>
              atRoot(location, endpoint, upstreamPath, call.objectAddress),
            ),
    },
    showError(call, refusal) {
      if (!isGrpcCall(call.head)) return showStatus(call, refusal);
      call.respond(
        200,
        ['Content-Type', 'application/grpc', ...statusOf(refusal, headersOf(call, refusal))],
        '',
      );
      // Records and metrics count it as what it stands for.
      call.status = refusal.code;
    },
    trailersFor: ({ head }, refusal) =>
      isGrpcCall(head) ? statusOf(refusal, { 'Sluice-Error': refusal.step }) : undefined,
  };
}

/** The header's verb, with the request's path as its tail. */
function joined(header: string, { head }: Call): Address {
  const [tail, query] = splitTarget(head.target);
  const address = ADDRESS.test(header) ? parseAddress(header) : undefined;
  if (!address?.verb || address.tail.length > 1 || address.query !== '' || !tail.startsWith('/'))
    throw new Refusal(
      400,
      'parse',
      'Sluice-Address must be the path of one verb, and the target must be a path',
    );
  const whole = { ...address, tail, query };
  checkAddress(whole, head.upgrade !== undefined);
  return whole;
}

/** A `Location` under the verb's upstream path, for a caller who has the verb at the root. */
function atRoot(location: string, endpoint: Endpoint, upstreamPath: string, address: Address): string {
  const target = resolveLocation(location, endpoint, upstreamPath, address);
  if (target?.origin !== new URL(endpoint.origin).origin) return location;
  const tail = restOf(pathAt(endpoint, target), upstreamPath);
  // Two slashes would name another host.
  return tail === undefined ? location : `/${tail.replace(/^\/+/, '')}${target.search}${target.hash}`;
}
