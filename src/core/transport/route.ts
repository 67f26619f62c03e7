import { checkNotExhausted, messageOf, Outage, Refusal } from '../../contract/refusal.js';
import type { Endpoint } from '../confinement/endpoints.js';

const MAX_CONNECTS = 3;

/** Where one verb of one instance leads, after confinement. */
export interface Route {
  /** `namespace/service:port`, for records. */
  readonly target: string;
  readonly servicePort: number;
  readonly token: string | undefined;
  /** Whether its endpoints are to be asked in HTTP/2, except for an upgrade. */
  readonly isHttp2?: boolean | undefined;
  /** Never empty. */
  readonly endpoints: readonly Endpoint[];
  /** Set if the route keeps to one replica: how many others there are, unless its caller chose that one. */
  readonly otherReplicas?: number | undefined;
  /** The endpoints, in turn. */
  next(): Endpoint;
  /** The Service, Pods or Secret behind this route may have changed: look them up again for the next request. */
  invalidate(): void;
  /** After a 401, which may be the app's own: only what authenticates the gateway is looked up again. */
  invalidateCredentials(): void;
  /** The route as it is now. The caller is authorized again. */
  renew(): Promise<Route>;
}

/** A route to one endpoint that has no Service behind it. */
export function fixedRoute(endpoint: Endpoint, invalidate: () => void): Route {
  const route: Route = {
    target: '',
    servicePort: endpoint.port,
    token: undefined,
    endpoints: [endpoint],
    next: () => endpoint,
    invalidate,
    invalidateCredentials: invalidate,
    renew: async () => route,
  };
  return route;
}

/** One request's way through the endpoints of a route. */
export class Attempt {
  endpoint: Endpoint;
  private failed: Endpoint[] | undefined;

  constructor(public route: Route) {
    this.endpoint = route.next();
  }

  /** After a failed connect, moves to an endpoint not yet tried, or throws the refusal to answer with. */
  async moveOn(error: unknown): Promise<void> {
    checkNotExhausted(error);
    const failed = [...(this.failed ?? []), this.endpoint];
    this.failed = failed;
    if (this.endpoint.type !== 'controlPlane') this.route.invalidate();
    if (failed.length < MAX_CONNECTS) {
      this.route = await this.route.renew();
      const untried = this.route.endpoints.find(
        ({ key }) => !failed.some((endpoint) => endpoint.key === key),
      );
      if (untried) {
        this.endpoint = untried;
        return;
      }
    }
    if (this.endpoint.type === 'serviceProxy' || this.endpoint.type === 'kubelet')
      throw new Refusal(503, 'relay', 'the API server cannot be reached', { detail: this.detailOf(error) });
    throw this.refusal('the workload accepts no connection', error);
  }

  /** The refusal for a request that was sent, and then failed. */
  brokenAnswer(error: unknown, hasBegun: boolean): Refusal {
    return this.refusal(
      hasBegun ? 'the workload cut its answer short' : 'the workload gave no valid answer',
      error,
    );
  }

  private refusal(message: string, error: unknown): Refusal {
    const detail = this.detailOf(error);
    if (this.endpoint.type === 'controlPlane') return new Outage('relay', detail);
    return new Refusal(502, 'relay', message, { detail });
  }

  private detailOf(error: unknown): string {
    return `${this.endpoint.origin}: ${messageOf(error)}`;
  }
}
