import {
  type Collection,
  INITIAL_EVENTS_END,
  type PageQuery,
  pagesOf,
  startsWithAll,
  type WatchEvent,
  type WatchQuery,
} from '../contract/collection.js';
import { annotationOf, textAt } from '../contract/dot-path.js';
import { MemberChanges, type PodChange } from '../contract/member-changes.js';
import { type PodSummary, summariesOf } from '../contract/pod-summary.js';
import { Refusal } from '../contract/refusal.js';
import type { PodEvent, PodForm, PodPage } from '../protocol/pods.js';
import type { PodsScope } from './access-request.js';
import type { ViewContext } from './decide-pod.js';
import { SHARED_WATCH_SECONDS, type Watcher } from './shared-watch.js';
import type { SharedWatches, WantedWatch } from './shared-watches.js';
import { type Declared, declaredFor, showPod, showPods } from './show-pods.js';
import type { VersionedEvent } from './watch-backlog.js';

/** The most objects that a list holds in memory at once. */
const PAGE_SIZE = 100;

/** A collection as Pods, for a caller who has been allowed to read it. Its lists and its opening of a watch are within their share of lookups. */
export class PodFeed {
  /** The form to write its Pods in. A table of Instances gains the columns of `idle` once one of them has it. */
  readonly form: PodForm;
  private hasGivenPage = false;

  constructor(
    private readonly scope: PodsScope,
    private readonly collection: Collection,
    private readonly view: ViewContext,
    private readonly watches: SharedWatches,
  ) {
    const { form, ref } = scope;
    this.form = form === 'Pod' ? form : { ...form, showsIdle: ref.kind.contract?.idle !== undefined };
  }

  async page(query: PageQuery): Promise<PodPage> {
    const { ref, namespace } = this.scope;
    const { items, ...metadata } = await this.pageOfObjects({
      ...query,
      limit: Math.min(query.limit, PAGE_SIZE),
    });
    const found = items.flatMap((object) =>
      summariesOf(ref.kind, object, namespace).map((summary) => ({ object, summary })),
    );
    const pods = await showPods(ref.kind, found, this.view);
    // A list's columns are written with its first page.
    if (!this.hasGivenPage) this.widenFor(pods);
    this.hasGivenPage = true;
    return { pods, metadata };
  }

  /** Settles when the watcher leaves or the watch ends. */
  watch(query: WatchQuery, watcher: Watcher): Promise<void> {
    const { ref, selectors } = this.scope;
    const wanted: WantedWatch = {
      collection: ref.key,
      user: this.view.userKey(),
      query: { ...query, ...selectors },
      open: (signal) => this.open(query, signal),
      declaredBy: async (template) => JSON.stringify(await this.declaredFor(template)),
    };
    return this.watches.serve(wanted, watcher);
  }

  /** An event of a watch, which may be shared, as this caller is shown it. */
  show(event: PodEvent): PodEvent {
    if (event.type === 'BOOKMARK') return event;
    const { ref, namespace } = this.scope;
    this.widenFor([event.pod]);
    // A cluster-scoped object is in whichever namespace is asked for.
    return namespace === ref.namespace || !namespace
      ? event
      : { type: event.type, pod: { ...event.pod, namespace } };
  }

  private async open(query: WatchQuery, signal: AbortSignal): Promise<AsyncIterable<VersionedEvent>> {
    const members = this.scope.ref.kind.members && (await this.membersAtStart(query, signal));
    const shared = {
      ...query,
      ...this.scope.selectors,
      // With initial events, asking for bookmarks needs a feature of etcd that it may lack.
      allowWatchBookmarks: query.allowWatchBookmarks || !startsWithAll(query),
      timeoutSeconds: SHARED_WATCH_SECONDS,
    };
    const events = await this.view.read(() => this.collection.watch(shared, signal, this.watches.largeReads));
    return this.asPods(events, members);
  }

  private declaredFor(template: string | undefined): Promise<Declared> {
    const { readForWatch: read, canSuspend } = this.view;
    return declaredFor(this.scope.ref.kind, template, { read, canSuspend });
  }

  private widenFor(pods: readonly PodSummary[]): void {
    if (this.form !== 'Pod') this.form.showsIdle ||= pods.some(({ idle }) => idle);
  }

  private pageOfObjects(query: PageQuery): ReturnType<Collection['page']> {
    return this.view.read(() => this.collection.page({ ...query, ...this.scope.selectors }));
  }

  /** What the watcher has seen already, without which a member that leaves would go unnoticed. */
  private async membersAtStart(query: WatchQuery, signal: AbortSignal): Promise<MemberChanges> {
    const { ref, namespace } = this.scope;
    const members = new MemberChanges();
    if (startsWithAll(query)) return members;
    const { resourceVersion } = query;
    if (!Number(resourceVersion))
      throw new Refusal(
        400,
        'parse',
        `a watch of ${ref.kind.resource} needs initial events or a resourceVersion`,
      );
    const pages = pagesOf(
      { page: (query) => this.pageOfObjects(query) },
      { limit: PAGE_SIZE, resourceVersion },
    );
    for await (const { items } of pages) {
      signal.throwIfAborted();
      for (const object of items)
        members.follow({ type: 'ADDED', object }, summariesOf(ref.kind, object, namespace));
    }
    return members;
  }

  private async *asPods(
    events: AsyncIterable<WatchEvent>,
    members: MemberChanges | undefined,
  ): AsyncGenerator<VersionedEvent> {
    const { kind, namespace } = this.scope.ref;
    for await (const event of events) {
      const { type, object } = event;
      const resourceVersion = textAt(object, 'metadata.resourceVersion');
      const version = BigInt(resourceVersion ?? 0);
      if (type === 'BOOKMARK') {
        const isEnd = annotationOf(object, INITIAL_EVENTS_END) === 'true';
        const annotations = isEnd ? { [INITIAL_EVENTS_END]: 'true' } : undefined;
        yield { version, event: { type, metadata: { resourceVersion, annotations } } };
        continue;
      }
      const summaries = summariesOf(kind, object, namespace);
      const changes: PodChange[] =
        members?.follow(event, summaries) ?? summaries.map((summary) => ({ type, summary }));
      for (const { type, summary } of changes) {
        const declared = await this.declaredFor(summary.template);
        const pod = showPod({ object, summary }, declared, this.view.canSuspend);
        yield { version, event: { type, pod }, declared: JSON.stringify(declared) };
      }
    }
  }
}
