import type { Caller } from '../../contract/caller.js';
import type { Page, PageQuery } from '../../contract/collection.js';
import { checkMethod, GET_ONLY } from '../../contract/contract.js';
import { noSuchObject } from '../../contract/object-ref.js';
import { Refusal } from '../../contract/refusal.js';
import { isBoundUid } from '../../contract/token-scope.js';
import type { Call } from '../../core/call/call.js';
import type { Decide } from '../../core/call/entry.js';
import { jsonPlan, type Plan } from '../../core/call/plan.js';
import { StreamedResponse } from '../../core/call/streamed-response.js';
import type { Core } from '../../core/core.js';
import { authorizeRead } from '../../core/decision/decide.js';
import { isTrue } from '../../protocol/channels.js';
import { podFormOf, verbAddress, watchQueryOf } from '../../protocol/pod-view.js';
import { viewDiscoveryAt } from '../../protocol/view-discovery.js';
import { notInView, podRef, type ViewAddress } from './address.js';
import { listEnd, listItem, listStart, onePod, widenFor } from './pods.js';
import {
  allowCollection,
  narrowedFor,
  PAGE_SIZE,
  type PodsRequest,
  pageQueryOf,
  podsRequestOf,
} from './pods-request.js';
import { podShower, type Read, summarized } from './show-pods.js';
import type { Feeds } from './watch/feeds.js';
import { decideWatch } from './watch/watch.js';

const NAMESPACE = /^\/api\/v1\/namespaces\/[^/]+$/;

/** All of the Pod view but a Pod's subresources. */
export function locateRead(call: Call, address: ViewAddress, core: Core, feeds: Feeds): Decide {
  const { pods, path, workspace, kind } = address;
  const { method, upgrade, headers } = call.head;
  // kubectl asks for the namespace of a Pod that is missing, and would print a 404 for that in place of the Pod's.
  if (method !== 'GET' || NAMESPACE.test(path)) throw notInView(405);
  const onlyGet =
    (name: string, decide: Decide): Decide =>
    async (caller) => {
      checkMethod(GET_ONLY, name, method, upgrade);
      return decide(caller);
    };

  if (!pods) {
    const json = viewDiscoveryAt(path);
    if (json === undefined) throw notInView();
    return onlyGet('discovery', async (caller) => {
      await core.planner.checkToken(caller, workspace);
      return jsonPlan('discovery', json);
    });
  }

  const query = new URLSearchParams(address.query);
  const form = podFormOf(headers.get('accept'), query);
  if (pods.name !== undefined) {
    const ref = podRef(address, pods.name);
    call.address = verbAddress(ref, undefined, '');
    return onlyGet('pods', (caller) => decidePod(caller, { ref, namespace: pods.namespace, form }, core));
  }
  const request = podsRequestOf(address, query, form);
  call.address = verbAddress(request.ref, undefined, '');
  if (isTrue(query.get('watch'))) {
    const watchQuery = watchQueryOf(query);
    return onlyGet('pods', (caller) =>
      decideWatch(caller, narrowedFor(caller, request), watchQuery, core, feeds),
    );
  }
  const pageQuery = pageQueryOf(query, kind);
  return onlyGet('pods', (caller) => decideList(caller, narrowedFor(caller, request), pageQuery, core));
}

/** `kubectl get pod NAME`, which kubectl also asks before logs, exec and port-forward. Looking is not activity. */
async function decidePod(
  caller: Caller,
  { ref, namespace, form }: Omit<PodsRequest, 'selectors'>,
  core: Core,
): Promise<Plan> {
  const read: Read = (task) => core.planner.read(caller, ref.workspace, task);
  const object = await read((context) => authorizeRead(caller, ref, context));
  const [pod] = await podShower(ref.kind, read, core)(summarized(ref.kind, [object], namespace));
  if (!pod) throw noSuchObject(ref);
  widenFor(form, [pod]);
  return jsonPlan('pods', JSON.stringify(onePod(pod, form)));
}

/** `kubectl get pods`. However long the list, one page of it is in memory. */
async function decideList(caller: Caller, request: PodsRequest, query: PageQuery, core: Core): Promise<Plan> {
  const { ref, namespace, form, selectors } = request;
  const { timeoutSeconds } = core.config;
  const { collection, read } = await allowCollection(caller, request, 'list', core);
  const show = podShower(ref.kind, read, core);

  const serve = async (call: Call): Promise<void> => {
    const answer = new StreamedResponse(call);
    answer.after(timeoutSeconds, () =>
      call.fail(
        new Refusal(504, 'relay', `the list took more than ${timeoutSeconds} s; ask for it in pages`),
      ),
    );
    let count = 0;
    const writePage = async (next: PageQuery): Promise<Omit<Page, 'items'>> => {
      const limit = Math.min(next.limit, PAGE_SIZE);
      const { items, ...metadata } = await read(() => collection.page({ ...next, ...selectors, limit }));
      const pods = (await show(summarized(ref.kind, items, namespace))).filter(({ uid }) =>
        isBoundUid(caller, uid),
      );
      if (call.status === 0) {
        // A list's columns are written with its first page.
        widenFor(form, pods);
        answer.begin();
        answer.write(listStart(form));
      }
      for (const pod of pods)
        if (call.isOpen) answer.write(`${count++ > 0 ? ',' : ''}${JSON.stringify(listItem(pod, form))}`);
      return metadata;
    };

    let metadata = await writePage(query);
    while (metadata.continue && count < query.limit) {
      await answer.drained();
      if (!call.isOpen) return;
      metadata = await writePage({ limit: query.limit - count, continue: metadata.continue });
    }
    answer.write(listEnd(metadata));
    answer.end();
  };
  return { type: 'pods', serve };
}
