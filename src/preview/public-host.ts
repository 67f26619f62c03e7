import { withAuthority } from '../contract/endpoints.js';
import type { Route } from '../relay/route.js';

/** The route, for an app that is sent its preview's `Host`. It dials the same Pods. */
export function withPublicHost(route: Route, origin: string): Route {
  const host = origin.slice(origin.indexOf('//') + 2);
  return {
    ...route,
    endpoints: route.endpoints.map((endpoint) => withAuthority(endpoint, host)),
    next: () => withAuthority(route.next(), host),
    renew: async () => withPublicHost(await route.renew(), origin),
  };
}
