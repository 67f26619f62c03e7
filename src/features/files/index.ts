import { isRead } from '../../contract/permission.js';
import { Refusal } from '../../contract/refusal.js';
import type { Plan } from '../../core/call/plan.js';
import { OLDEST } from '../../core/confinement/replicas.js';
import type { Core } from '../../core/core.js';
import { decideRoute, type Routed } from '../../core/decision/decide-route.js';
import type { Feature } from '../../core/feature.js';
import { Forward, type Forwarding } from '../../core/relay/forward.js';
import { replicaHeaders } from '../../core/relay/notices.js';
import { joinPath } from '../../core/relay/paths.js';
import type { ResponseHead } from '../../http/message.js';
import { FILES_RIGHT_HEADER, FILES_VERSION_HEADER } from '../../protocol/files.js';

/** The replica that exec keeps to, so that a command sees the file that was just written. */
const IN_AGENT = { isForAgent: true, replica: OLDEST };
/** These come before any route, or from an API server on the way. So does every 5xx. */
const NOT_OF_A_ROUTE = [401, 403, 429];
const LACKING =
  "this workload's agent serves no files: it is Faros', or an older one of Sluice's; `sluice inject` with a newer image replaces it";

/** The files in the agent's working directory. */
export const files: Feature = {
  streamTypes: ['files'],
  start: (core) => ({
    verbs: {
      files: async (request, allowed, context) =>
        filesPlan(
          await decideRoute(request, allowed, context, IN_AGENT),
          isRead(request.method, undefined),
          core,
        ),
    },
  }),
};

/** A plan is for one method, whose right has been checked. */
function filesPlan({ instance, verb, route }: Routed, isReading: boolean, { client, config }: Core): Plan {
  return {
    type: 'files',
    instance,
    verb,
    route,
    hasNoDeadline: true,
    serve(call) {
      const { tail, query } = call.objectAddress;
      checkEncoding(tail);
      const policy = call.entry.headers;
      const forwarding: Forwarding = {
        route,
        target: joinPath(verb.upstreamPath, tail) + query,
        headers: [...policy.request(call), FILES_RIGHT_HEADER, isReading ? 'read' : 'write'],
        // So a body that stalls is refused, with or without a length.
        isStream: false,
        timeoutSeconds: undefined,
        headTimeoutSeconds: config.timeoutSeconds,
        refusalFor: refuseOtherAgents,
        responseHeaders: (headers, endpoint) => [
          ...policy.response(call, headers, endpoint, verb.upstreamPath),
          ...replicaHeaders(route),
        ],
      };
      new Forward(call, forwarding, client).start();
    },
  };
}

/** The agent's router would refuse it before the route that marks the answer. */
function checkEncoding(tail: string): void {
  try {
    decodeURIComponent(tail);
  } catch {
    throw new Refusal(400, 'parse', 'a path must be UTF-8, with "%" written as %25');
  }
}

/** Their 404 would pass for that of a file. */
function refuseOtherAgents({ status, headers }: ResponseHead): Refusal | undefined {
  if (headers.first(FILES_VERSION_HEADER) || status >= 500 || NOT_OF_A_ROUTE.includes(status))
    return undefined;
  return new Refusal(501, 'relay', LACKING);
}
