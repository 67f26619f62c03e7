import type { Call } from '../../../core/call/call.js';
import { type Decide, type Entry, passesNoHeader, showStatus } from '../../../core/call/entry.js';
import { jsonPlan } from '../../../core/call/plan.js';
import type { Core } from '../../../core/core.js';
import { viewAt, viewPath } from '../../../protocol/pod-view.js';
import { REVIEW_PATH, serveReview } from './access-review.js';
import { notInView, parseViewAddress } from './address.js';
import { discoveryAt } from './discovery.js';
import { locateRead } from './reads.js';
import { locateSubresource } from './subresources.js';
import { ViewWatches } from './watch.js';

const NAMESPACE = /^\/api\/v1\/namespaces\/[^/]+$/;

/** Real Pods, their objects and their events, for unmodified kubectl. */
export function viewEntry(core: Core): Entry {
  const watches = new ViewWatches(core);
  return {
    matches: ({ target }) => viewAt(target, core.config.catalog) === 'realPods',
    locate: (call) => locate(call, core, watches),
    authenticate: core.authenticate,
    headers: passesNoHeader,
    showError: showStatus,
  };
}

function locate(call: Call, core: Core, watches: ViewWatches): Decide {
  const address = parseViewAddress(call.head.target, core.config.catalog);
  const { view, path, target } = address;
  const { workspace } = view;
  const { method, upgrade } = call.head;
  call.workspace = workspace;
  if (target) {
    const { shown, namespace, name = '', subresource: verb } = target;
    const resource = typeof shown === 'string' ? shown : shown.resource;
    const rest = {
      component: undefined,
      componentInQuery: false,
      prefix: viewPath(view.name),
      tail: '',
      query: '',
    };
    call.address = { workspace, namespace, resource, name, verb, ...rest };
    if (verb) return locateSubresource(call, address, target, core);
  }
  const isReview = path === REVIEW_PATH && method === 'POST';
  // A 404 would make `kubectl debug` crash, and be printed in place of a missing Pod's if it were a namespace's.
  if (upgrade !== undefined || (method !== 'GET' && !isReview) || NAMESPACE.test(path)) throw notInView(405);
  if (target) return locateRead(call, address, target, core, watches);

  const json = isReview ? '' : discoveryAt(path, view);
  if (json === undefined) throw notInView(404);
  return async (caller) => {
    await core.planner.checkToken(caller, workspace);
    return isReview
      ? { type: 'discovery', serve: () => serveReview(call, caller, view, core) }
      : jsonPlan('discovery', json);
  };
}
