import type { Caller } from '../../contract/caller.js';
import type { Page, PageQuery } from '../../contract/collection.js';
import { Refusal } from '../../contract/refusal.js';
import type { Call } from '../../core/call/call.js';
import type { Plan } from '../../core/call/plan.js';
import type { Core } from '../../core/core.js';
import { listEnd, listItem, listStart, widenFor } from './pods.js';
import { allowCollection, PAGE_SIZE, type PodsRequest } from './pods-request.js';
import { podShower, summarized } from './show-pods.js';
import { StreamedResponse } from './streamed-response.js';

/** `kubectl get pods`. However long the list, one page of it is in memory. */
export async function decideList(
  caller: Caller,
  request: PodsRequest,
  query: PageQuery,
  core: Core,
): Promise<Plan> {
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
      const pods = await show(summarized(ref.kind, items, namespace));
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
