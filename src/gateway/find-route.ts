import type { ServicePort } from '../contract/confine.js';
import type { ServiceVerb } from '../contract/contract.js';
import { type Endpoint, noRawTcp, operatorEndpoint, proxyEndpoint } from '../contract/endpoints.js';
import { Refusal } from '../contract/refusal.js';
import type { Target } from '../contract/resolve.js';
import type { Route } from '../relay/route.js';
import type { DecisionContext } from './decide.js';

/** Routes start their turns at different endpoints, or many callers with one request each would all pick the first. */
let routesMade = 0;

/** Confines a target's Service, Secret and Pods, and gives the route to them. */
export async function findRoute(target: Target, verb: ServiceVerb, context: DecisionContext): Promise<Route> {
  const { lookups, reading, renew } = context;
  if (verb.type === 'tunnel' && lookups.reach.type === 'apiserver') throw noRawTcp();
  const port = await lookups.servicePort(reading, target);
  const token = await lookups.token(reading, target);
  const endpoints = await findEndpoints(target, port, context);
  let turn = routesMade++;
  return {
    target: `${target.namespace}/${target.service}:${target.port}`,
    servicePort: port.number,
    token,
    endpoints,
    next: () => endpoints[turn++ % endpoints.length] as Endpoint,
    doubt: () => reading.doubt(),
    renew,
  };
}

async function findEndpoints(
  target: Target,
  port: ServicePort,
  { lookups, reading }: DecisionContext,
): Promise<Endpoint[]> {
  const { reach } = lookups;
  if (reach.type === 'apiserver') {
    return [proxyEndpoint(target, port, await lookups.apiServerAccess(reading, reach.access))];
  }
  const candidates = await lookups.candidates(reading, target, port);
  const checked =
    reach.type === 'as-written'
      ? candidates.map(operatorEndpoint)
      : await Promise.all(
          candidates.map((candidate) => lookups.podEndpoint(reading, target.namespace, candidate)),
        );
  const endpoints = checked.filter((endpoint) => endpoint !== undefined);
  if (endpoints.length > 0) return endpoints;

  reading.doubt();
  const why = ` whose targetRef is a live Pod of "${target.namespace}" with that address, off the host's network`;
  throw new Refusal(
    503,
    'confine',
    `Service "${target.service}" has no ready endpoint${candidates.length > 0 ? why : ''}`,
  );
}
