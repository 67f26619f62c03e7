import type { Config } from '../config/load.js';
import { bearerCaller, type Caller } from '../contract/caller.js';
import { checkMethod, GET_ONLY } from '../contract/contract.js';
import { discoveryDocument, isDiscoveryPath } from '../contract/discovery.js';
import { asRefusal, Refusal } from '../contract/refusal.js';
import { checkHead } from '../relay/incoming.js';
import type { Aggregation } from './aggregation.js';
import type { Call } from './call.js';
import type { FrontDoor } from './front-door.js';
import type { OpenCalls } from './open-calls.js';

/** The ways in from Kubernetes: who is calling, and the paths that are not about an instance. */
export class Entrance {
  private readonly discovery: string | undefined;

  constructor(
    config: Config,
    private readonly openCalls: OpenCalls,
    readonly aggregation: Aggregation | undefined,
    private readonly frontDoor: FrontDoor | undefined,
  ) {
    this.discovery = aggregation || frontDoor ? discoveryDocument(config.catalog) : undefined;
  }

  authenticate(call: Call): Caller {
    const { request, response, upgrade } = call;
    const { authorization, 'sec-websocket-protocol': subprotocols } = request.headers;
    call.caller =
      this.aggregation?.userOf(request, response) ?? bearerCaller(authorization, upgrade && subprotocols);
    return call.caller;
  }

  /** Takes the call, and says so, if it is for discovery or the front door. */
  takes(call: Call): boolean {
    if (this.discovery === undefined) return false;
    const { url = '', method = '' } = call.request;
    const upgrade = call.upgrade?.protocols;
    const kubernetesPath = this.frontDoor?.match(url);
    if (!kubernetesPath && !isDiscoveryPath(url)) return false;

    checkHead(call.request, upgrade);
    const caller = this.authenticate(call);
    this.openCalls.enter(call, caller);
    if (kubernetesPath) {
      // The API server would get its own request back, and the gateway has no token to send it with.
      if (caller.type !== 'token')
        throw new Refusal(404, 'parse', 'the front door is not part of the aggregated API');
      call.workspace = kubernetesPath.workspace;
      this.frontDoor
        ?.serve(call, caller, kubernetesPath)
        .catch((error: unknown) => call.fail(asRefusal(error)));
    } else {
      checkMethod(GET_ONLY, 'discovery', method, upgrade);
      call.type = 'discovery';
      call.answerJson(200, this.discovery);
    }
    return true;
  }

  async close(): Promise<void> {
    this.aggregation?.close();
    await this.frontDoor?.close();
  }
}
