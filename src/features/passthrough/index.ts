import { z } from 'zod';
import { hasDotSegment } from '../../contract/dot-segments.js';
import { Refusal } from '../../contract/refusal.js';
import { type Entry, showStatus } from '../../core/call/entry.js';
import type { Core } from '../../core/core.js';
import type { Feature } from '../../core/feature.js';
import { discovery } from '../../core/pipeline/discovery.js';
import { headersForApiServer, headersForCaller } from '../../core/relay/headers.js';
import { decidePassthrough } from './plan.js';

// A kcp workspace may be a path here, such as root:org, because no runtime namespace is derived from it.
const KUBERNETES_PATH =
  /^(?:\/clusters\/([-a-z0-9:]+))?(?!\/apis\/subresources\.sluice\.dev(?:[/?]|$))(\/(?:api|apis|version|openapi)(?:\/[^?]*)?)(?:\?|$)/;

const settings = {
  frontDoor: z.boolean().default(false).describe('Pass the rest of the Kubernetes API to the control plane.'),
};

/** The rest of the Kubernetes API, so that one kubeconfig reaches it and the subresources. */
export const passthrough: Feature<typeof settings> = {
  settings,
  streamTypes: ['frontdoor'],
  conflicts: ({ frontDoor, files }) =>
    frontDoor && files ? ['frontDoor: needs a cluster; remove it, or files'] : [],
  start: (core) =>
    core.config.frontDoor ? { entries: [discovery(core.authenticate, core.config), entry(core)] } : undefined,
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
