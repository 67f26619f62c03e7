import type { Plans } from '../../decision/plan.js';
import type { HttpClient } from '../../http/client.js';
import { withPublicHost } from '../../preview/public-host.js';
import { Forward, type Forwarding } from '../../relay/forward.js';
import { replicaHeaders } from '../../relay/notices.js';
import { joinPath } from '../../relay/paths.js';
import type { Call } from '../call.js';
import type { Handler } from './handler.js';

/** A verb that is relayed as HTTP: an ordinary request, a stream or an upgrade. */
export function httpHandler(client: HttpClient, timeoutSeconds: number): Handler<'http'> {
  return {
    classify: classifyHttp,
    serve(call, { verb: { upstreamPath, upgrade, keepsPublicHost }, route }) {
      const { tail, query } = call.objectAddress;
      const policy = call.entry.headers;
      const forwarding: Forwarding = {
        route: keepsPublicHost ? withPublicHost(route, call.previewVisit.origin) : route,
        target: joinPath(upstreamPath, tail) + query,
        headers: policy.request(call),
        isStream: call.hasNoDeadline,
        timeoutSeconds: call.hasNoDeadline ? undefined : timeoutSeconds,
        headTimeoutSeconds: upgrade ? timeoutSeconds : undefined,
        responseHeaders: (headers, endpoint) => {
          const passed = policy.response(call, headers, endpoint, upstreamPath);
          return route.passedOver === undefined ? passed : [...passed, ...replicaHeaders(route)];
        },
      };
      new Forward(call, forwarding, client).start();
    },
  };
}

export function classifyHttp(call: Call, { verb, route }: Plans['http']): void {
  call.type = call.head.upgrade !== undefined ? 'upgrade' : verb.stream ? 'stream' : 'http';
  call.target = route.target;
  call.hasNoDeadline = verb.stream || verb.upgrade;
}
