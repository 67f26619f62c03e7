import type { Endpoint } from '../contract/endpoints.js';
import { messageOf, Refusal } from '../contract/refusal.js';

const MAX_CONNECTS = 3;
export const CONNECT_TIMEOUT_MS = 3000;

/** Where one verb of one instance leads, after confinement. */
export interface Route {
  /** `namespace/service:port`, for records. */
  readonly target: string;
  readonly servicePort: number;
  readonly token: string | undefined;
  /** Never empty. */
  readonly endpoints: readonly Endpoint[];
  /** The endpoints, in turn. */
  next(): Endpoint;
  /** The Service, Pods or Secret behind this route may have changed: look them up again for the next request. */
  doubt(): void;
  /** The route as it is now. The caller is authorized again. */
  renew(): Promise<Route>;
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
    const failed = [...(this.failed ?? []), this.endpoint];
    this.failed = failed;
    this.route.doubt();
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
    const detail = `${this.endpoint.origin}: ${messageOf(error)}`;
    if (this.endpoint.apiServer)
      throw new Refusal(503, 'relay', 'the API server cannot be reached', { detail });
    throw new Refusal(502, 'relay', 'the workload accepts no connection', { detail });
  }
}
