import { checkMethod, GET_ONLY } from '../contract/contract.js';
import { noSuchObject } from '../contract/object-ref.js';
import { summariesOf } from '../contract/pod-summary.js';
import type { Source } from '../sources/source.js';
import type { AccessRequest, PodScope, PodsScope } from './access-request.js';
import { authorizeRead } from './decide.js';
import type { ViewContext } from './decide-pod.js';
import type { Plan } from './plan.js';
import { PodFeed } from './pod-feed.js';
import type { SharedWatches } from './shared-watches.js';
import { showPods } from './show-pods.js';

/** `kubectl get pod NAME`, which kubectl also asks before logs, exec and port-forward. */
export async function decideForPod(request: AccessRequest<PodScope>, view: ViewContext): Promise<Plan> {
  const { caller, scope, method, upgrade } = request;
  const { ref, namespace, form } = scope;
  checkMethod(GET_ONLY, 'pods', method, upgrade);
  const object = await view.read((context) => authorizeRead(caller, ref, context));
  const found = summariesOf(ref.kind, object, namespace).map((summary) => ({ object, summary }));
  const [pod] = await showPods(ref.kind, found, view);
  if (!pod) throw noSuchObject(ref);
  return { type: 'pod', pod, form: form === 'Pod' ? form : { ...form, showsIdle: pod.idle !== undefined } };
}

/** A list or a watch, which needs the caller's own right to that verb. */
export async function decideForPods(
  request: AccessRequest<PodsScope>,
  view: ViewContext,
  source: Source,
  watches: SharedWatches,
): Promise<Plan> {
  const { caller, scope, method, upgrade } = request;
  const { ref } = scope;
  checkMethod(GET_ONLY, 'pods', method, upgrade);
  await view.read(({ lookups }) => lookups.require(caller, ref, { verb: scope.verb }));
  // A member's right is in one namespace, where the API server would not let them read a cluster-scoped object.
  const token = caller.type === 'token' && !ref.kind.members ? caller.token : undefined;
  const feed = new PodFeed(scope, source.collection(ref, token), view, watches);
  const { form } = feed;
  return scope.verb === 'list'
    ? { type: 'podList', feed, form, query: scope.query }
    : { type: 'podWatch', feed, form, query: scope.query };
}
