import type { Caller } from '../../../contract/caller.js';
import { pagesOf, startsWithAll, type WatchQuery } from '../../../contract/collection.js';
import { type Kind, type ObjectRef, objectRefOf } from '../../../contract/object-ref.js';
import { Refusal } from '../../../contract/refusal.js';
import { isBoundUid } from '../../../contract/token-scope.js';
import type { Call } from '../../../core/call/call.js';
import type { Plan } from '../../../core/call/plan.js';
import { StreamedResponse } from '../../../core/call/streamed-response.js';
import type { Core } from '../../../core/core.js';
import { errorEvent, MAX_WATCH_SECONDS } from '../../../protocol/pod-view.js';
import { Semaphore } from '../../../support/semaphore.js';
import { eventLine, widenFor } from '../pods.js';
import { type AllowedCollection, allowCollection, PAGE_SIZE, type PodsRequest } from '../pods-request.js';
import { podShower, type ShowPods } from '../show-pods.js';
import { changesIn, MemberChanges } from './changes.js';
import { Feeds, type WantedWatch } from './feeds.js';
import type { Watcher } from './follower.js';
import type { Bookmark, Change, History } from './history.js';
import { InformerFeed } from './informer-feed.js';

/** So that the last watcher to join a feed can stay as long as any. */
const FEED_SECONDS = 2 * MAX_WATCH_SECONDS + 60;
const INFORMERS_HISTORY_BYTES = 12 * 1024 * 1024;
const INFORMERS_QUEUE_BYTES = 8 * 1024 * 1024;
const MAX_LARGE_READS = 2;
const MAX_TEMPLATE_LOOKUPS = 16;

const largeReads = new Semaphore(MAX_LARGE_READS);
const templateLookups = new Semaphore(MAX_TEMPLATE_LOOKUPS);

/** Each informer of a served kind feeds the watches of that kind. */
export function startFeeds(core: Core): Feeds {
  const { config, source } = core;
  const feeds = new Feeds(!config.files);
  const rooms = {
    room: { freeBytes: INFORMERS_HISTORY_BYTES },
    queueRoom: { freeBytes: INFORMERS_QUEUE_BYTES },
  };
  source.informers?.listenIn((resource, namespace, informer) => {
    const kind = config.catalog.kinds.get(resource.resource);
    if (kind !== resource || kind.members) return;
    const ref = objectRefOf(kind, config.workspace, namespace, '');
    informer.add(new InformerFeed(informer, ref, { feeds, ...rooms, show: showerForFeeds(kind, core) }));
  });
  return feeds;
}

/** `kubectl get pods -w`. An early end is an `ERROR` event, as an API server would send. */
export async function decideWatch(
  caller: Caller,
  request: PodsRequest,
  query: WatchQuery,
  core: Core,
  feeds: Feeds,
): Promise<Plan> {
  const { ref, selectors } = request;
  const allowed = await allowCollection(caller, request, 'watch', core);
  const recheck = async (): Promise<undefined> => {
    await core.planner.context().lookups.require(caller, ref, { verb: 'watch' });
  };
  const scope = { ref, component: undefined, verb: undefined };
  return {
    type: 'pods',
    hasNoDeadline: true,
    resolvedRequest: { caller, scope, method: 'GET', upgrade: undefined, recheck },
    async serve(call) {
      const answer = new StreamedResponse(call, errorEvent);
      const timeoutSeconds = Math.min(query.timeoutSeconds || MAX_WATCH_SECONDS, MAX_WATCH_SECONDS);
      answer.after(timeoutSeconds, () =>
        call.status ? answer.end() : call.fail(new Refusal(504, 'relay', 'the watch did not open in time')),
      );
      const wanted: WantedWatch = {
        ref,
        query: { ...query, ...selectors },
        user: core.identities.limitKeyOf(caller) ?? caller.key,
        show: showerForFeeds(ref.kind, core),
        open: (ofFeed, history, signal) => openChanges(ref, ofFeed, history, signal, allowed),
      };
      try {
        await feeds.serve(wanted, watcherOf(call, answer, request, query));
        answer.end();
      } catch (error) {
        if (answer.signal.aborted) return;
        // Clients look for a 410 among the events.
        if (call.status === 0 && error instanceof Refusal && error.code === 410) answer.begin();
        throw error;
      }
    },
  };
}

/** Others may share a feed, so its lookups are within no caller's share. */
function showerForFeeds(kind: Kind, core: Core): ShowPods {
  return podShower(kind, (task) => templateLookups.run(() => task(core.planner.context())), core);
}

async function openChanges(
  ref: ObjectRef,
  query: WatchQuery,
  history: History,
  signal: AbortSignal,
  { collection, read }: AllowedCollection,
): Promise<AsyncIterable<Change | Bookmark>> {
  const members = ref.kind.members && new MemberChanges();
  // Without what the watcher has seen already, a Pod that leaves its members or its selection would go unnoticed.
  if (!startsWithAll(query) && (members || history.hasState)) {
    const { resourceVersion, labelSelector, fieldSelector } = query;
    const lack = `a watch of ${ref.kind.resource} needs initial events or a resourceVersion`;
    if (!Number(resourceVersion)) throw new Refusal(400, 'parse', lack);
    const first = { limit: PAGE_SIZE, resourceVersion, labelSelector, fieldSelector };
    for await (const { items } of pagesOf({ page: (next) => read(() => collection.page(next)) }, first)) {
      signal.throwIfAborted();
      for (const object of items) history.seed(changesIn({ type: 'ADDED', object }, ref, members));
      if (history.isTooLarge) throw new Error('there are too many objects to keep');
    }
  }
  // With initial events, asking for bookmarks needs a feature of etcd that it may lack.
  const allowWatchBookmarks = query.allowWatchBookmarks || !startsWithAll(query);
  const shared = { ...query, allowWatchBookmarks, timeoutSeconds: FEED_SECONDS };
  const events = await read(() => collection.watch(shared, signal, largeReads));
  return (async function* () {
    for await (const event of events) yield* changesIn(event, ref, members);
  })();
}

function watcherOf(
  call: Call,
  answer: StreamedResponse,
  { ref, namespace, form }: PodsRequest,
  { allowWatchBookmarks }: WatchQuery,
): Watcher {
  return {
    signal: answer.signal,
    get isBackedUp() {
      return answer.isBackedUp;
    },
    begin() {
      if (call.status === 0) answer.begin();
    },
    send(event) {
      if (event.type === 'BOOKMARK') {
        if (allowWatchBookmarks || event.metadata.annotations) answer.write(eventLine(event, form));
        return;
      }
      if (call.caller && !isBoundUid(call.caller, event.pod.uid)) return;
      widenFor(form, [event.pod]);
      // A cluster-scoped object is in whichever namespace is asked for.
      const pod = namespace && namespace !== ref.namespace ? { ...event.pod, namespace } : event.pod;
      answer.write(eventLine({ type: event.type, pod }, form));
    },
    drained: () => answer.drained(),
  };
}
