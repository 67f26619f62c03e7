import type { Plan } from '../../core/call/plan.js';
import type { Core } from '../../core/core.js';
import { decideRoute, type Routed } from '../../core/decision/decide-route.js';
import type { Feature } from '../../core/feature.js';
import { Forward, type Forwarding } from '../../core/relay/forward.js';
import { replicaHeaders } from '../../core/relay/notices.js';
import { joinPath } from '../../core/relay/paths.js';
import { isGrpcCall } from '../../protocol/grpc.js';

export { forKubectlLogs, logOptionsIn, PLAIN_TEXT } from './kubectl-log.js';

/** Verbs that are relayed as HTTP: ordinary requests, streams and upgrades. */
export const proxy: Feature = {
  streamTypes: ['stream', 'upgrade', 'http'],
  start: (core) => ({
    verbs: {
      http: async (request, allowed, context) =>
        httpPlan(await decideRoute(request, allowed, context), request.upgrade !== undefined, core),
    },
  }),
};

export function httpPlan(
  { instance, verb, route }: Routed,
  isUpgrade: boolean,
  { client, config, planner }: Core,
): Plan {
  const { upstreamPath, stream, upgrade } = verb;
  const hasNoDeadline = stream || upgrade;
  return {
    type: isUpgrade ? 'upgrade' : stream ? 'stream' : 'http',
    instance,
    verb,
    route,
    hasNoDeadline,
    serve(call) {
      const { tail, query } = call.objectAddress;
      const policy = call.entry.headers;
      const isGrpc = isGrpcCall(call.head);
      if (isGrpc) planner.transport.requireDirect('carries no HTTP/2; gRPC');
      const isHttp2 = !isUpgrade && (isGrpc || route.isHttp2 === true);
      const forwarding: Forwarding = {
        route,
        target: joinPath(upstreamPath, tail) + query,
        headers: policy.request(call),
        isStream: hasNoDeadline,
        isHttp2,
        passesTrailers: isHttp2 || call.head.version === '2',
        timeoutSeconds: hasNoDeadline ? undefined : config.timeoutSeconds,
        // A gRPC server sends no head before its first message, and the call has a deadline of its own.
        headTimeoutSeconds: upgrade && !isGrpc ? config.timeoutSeconds : undefined,
        responseHeaders: (headers, endpoint) => {
          const passed = policy.response(call, headers, endpoint, upstreamPath);
          return route.otherReplicas === undefined ? passed : [...passed, ...replicaHeaders(route)];
        },
      };
      new Forward(call, forwarding, client).start();
    },
  };
}
