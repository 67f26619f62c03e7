import { z } from 'zod';
import type { Caller } from '../../contract/caller.js';
import { hasDotSegment } from '../../contract/dot-segments.js';
import { Refusal } from '../../contract/refusal.js';
import { checkNotSluiceToken } from '../../contract/token-scope.js';
import type { Call } from '../../core/call/call.js';
import { type Entry, showStatus } from '../../core/call/entry.js';
import type { Plan } from '../../core/call/plan.js';
import { controlPlaneEndpoint } from '../../core/confinement/endpoints.js';
import type { Core } from '../../core/core.js';
import type { Feature } from '../../core/feature.js';
import { Forward, type Forwarding } from '../../core/relay/forward.js';
import { headersForApiServer, headersForCaller } from '../../core/relay/headers.js';
import { fixedRoute } from '../../core/transport/route.js';

// A kcp workspace may be a path here, such as root:org, because no runtime namespace is derived from it.
const KUBERNETES_PATH =
  /^(?:\/clusters\/([-a-z0-9:]+))?(?!\/apis\/subresources\.sluice\.dev(?:[/?]|$))(\/(?:api|apis|version|openapi)(?:\/[^?]*)?)(?:\?|$)/;
const METHODS = ['GET', 'HEAD', 'POST', 'PUT', 'PATCH', 'DELETE', 'OPTIONS'];
const WATCH = /[?&](?:watch|follow)=(?!(?:false|0)(?:&|$))|\/v\d\w*\/watch\//i;
const BAD_ESCAPE = /%(?![0-9a-f]{2})/i;
// What follows is a workload's path, which no record holds.
const PROXY_TAIL = /(?<=\/proxy)\/.*/;
/** An API server gives up on a request after a minute, so one that is still silent after that is not working. */
const HEAD_TIMEOUT_SECONDS = 65;

const settings = {
  frontDoor: z.boolean().default(false).describe('Pass the rest of the Kubernetes API to the control plane.'),
};

/** The rest of the Kubernetes API, so that one kubeconfig reaches it and the subresources. */
export const passthrough: Feature<typeof settings> = {
  settings,
  streamTypes: ['frontdoor'],
  conflicts: ({ frontDoor, files }) =>
    frontDoor && files ? ['frontDoor: needs a cluster; remove it, or files'] : [],
  start: (core) => (core.config.frontDoor ? { entries: [entry(core)] } : undefined),
};

function entry(core: Core): Entry {
  return {
    matches: ({ target }) => KUBERNETES_PATH.test(target),
    locate(call) {
      const [, named, path = ''] = KUBERNETES_PATH.exec(call.head.target) ?? [];
      if (hasDotSegment(path)) throw new Refusal(400, 'parse', 'the path may not hold a "." or ".." segment');
      const only = core.config.catalog.workspace;
      if (only !== undefined && (named ?? only) !== only)
        throw new Refusal(404, 'parse', 'no such workspace');
      call.workspace = only === undefined ? named : undefined;
      return (caller) => decidePassthrough(call, caller, path, core);
    },
    authenticate: core.authenticate,
    headers: { request: headersForApiServer, response: (_call, headers) => headersForCaller(headers) },
    showError: showStatus,
  };
}

/** A call to the rest of the Kubernetes API, made as its caller and never as the gateway. */
async function decidePassthrough(
  { head, workspace }: Call,
  caller: Caller,
  path: string,
  { source: { controlPlane }, planner, identities, client, config: { timeoutSeconds } }: Core,
): Promise<Plan> {
  checkNotSluiceToken(caller, 'use the front door');
  // The API server would get its own request back, and the gateway has no token to send it with.
  if (caller.type !== 'token' || !controlPlane)
    throw new Refusal(404, 'parse', 'the front door is not part of the aggregated API');
  // The API server authorizes the call. This is so that a flood of bad tokens meets the same limits as elsewhere.
  await planner.checkToken(caller, workspace);

  const endpoint = controlPlaneEndpoint(await controlPlane.access(), workspace, caller.token);
  const route = fixedRoute(endpoint, () => identities.noteRefused(caller));
  const isUpgrade = head.upgrade !== undefined;
  return {
    type: isUpgrade ? 'upgrade' : 'frontdoor',
    target: path.replace(PROXY_TAIL, ''),
    hasNoDeadline: isUpgrade || WATCH.test(head.target),
    serve(call) {
      const { method, target } = call.head;
      if (!METHODS.includes(method))
        throw new Refusal(400, 'method', 'the Kubernetes API does not take this method');
      if (BAD_ESCAPE.test(path))
        throw new Refusal(400, 'parse', 'the request cannot be passed on: its path has a stray "%"');
      const policy = call.entry.headers;
      const forwarding: Forwarding = {
        route,
        target: path + target.replace(/^[^?]*/, ''),
        headers: policy.request(call),
        isStream: true,
        timeoutSeconds: call.hasNoDeadline ? undefined : timeoutSeconds,
        headTimeoutSeconds: HEAD_TIMEOUT_SECONDS,
        responseHeaders: (headers, endpoint) => policy.response(call, headers, endpoint, '/'),
      };
      new Forward(call, forwarding, client).start();
    },
  };
}
