import { EventEmitter, on } from 'node:events';
import { vi } from 'vitest';
import { objectRefOf } from '../../../dist/contract/object-ref.js';
import { parseLabelSelector } from '../../../dist/contract/selectors.js';
import { changesIn } from '../../../dist/features/pod-view/watch/changes.js';
import { Feeds } from '../../../dist/features/pod-view/watch/feeds.js';

export const APPS = { resource: 'apps', namespaced: true, contract: {} };
export const refOf = (namespace, name = '') => objectRefOf(APPS, 'default', namespace, name);

/** An API server's objects and their log of changes, and the Pod view's feeds of them. */
export class FeedWorld {
  feeds = new Feeds(true);
  /** Each watch that has been opened. */
  upstreams = [];
  log = [];
  version = 10;
  declared = 'first';
  show = async (found) => found.map(({ summary }) => ({ ...summary, declared: this.declared }));

  /** Without `labels`, it deletes the object. */
  change(name, labels, { namespace = 'team', padding } = {}) {
    const before = this.objectsAt(this.version).get(`${namespace}/${name}`);
    const metadata = {
      name,
      namespace,
      labels: labels ?? before.metadata.labels,
      resourceVersion: `${++this.version}`,
    };
    const type = before ? (labels ? 'MODIFIED' : 'DELETED') : 'ADDED';
    const entry = { type, before, object: { metadata, padding }, version: this.version };
    this.log.push(entry);
    for (const upstream of this.upstreams) upstream.emit('change', entry);
    return entry;
  }

  objectsAt(version) {
    const objects = new Map();
    for (const { type, object } of this.log.filter((entry) => entry.version <= version)) {
      const key = `${object.metadata.namespace}/${object.metadata.name}`;
      if (type === 'DELETED') objects.delete(key);
      else objects.set(key, object);
    }
    return objects;
  }

  /** Resolves once the watch has begun. */
  async watch(query, { ref = refOf('team'), ...wanted } = {}) {
    const leaving = new AbortController();
    const watcher = {
      signal: leaving.signal,
      seen: [],
      events: [],
      leave: () => leaving.abort(),
      begin: () => Object.assign(watcher, { hasBegun: true }),
      send(event) {
        const { type, pod, metadata } = event;
        watcher.events.push(event);
        watcher.seen.push(`${type} ${pod?.name ?? ''}@${(pod ?? metadata).resourceVersion}`);
      },
      drained: () => new Promise((resolve) => Object.assign(watcher, { resume: resolve })),
    };
    const open = (...args) => this.open(ref, ...args);
    const selected = { labelSelector: '', fieldSelector: '', ...query };
    this.feeds
      .serve({ ref, user: 'alice', query: selected, show: this.show, open, ...wanted }, watcher)
      .catch((error) => Object.assign(watcher, { error }));
    await vi.waitUntil(() => watcher.hasBegun || watcher.error, { interval: 1, timeout: 10_000 });
    return watcher;
  }

  from = (version, labelSelector = '', wanted = {}) =>
    this.watch({ resourceVersion: `${version}`, labelSelector }, wanted);

  async open(ref, { resourceVersion, labelSelector, sendInitialEvents }, history, signal) {
    const hasLabels = parseLabelSelector(labelSelector);
    const picks = (object) =>
      object?.metadata.namespace === ref.namespace && hasLabels(object.metadata.labels);
    const start = Number(resourceVersion ?? this.version);
    const added = [...this.objectsAt(start).values()]
      .filter(picks)
      .map((object) => ({ type: 'ADDED', object }));
    const upstream = Object.assign(new EventEmitter(), { signal, labelSelector });
    const entries = on(upstream, 'change', { signal });
    this.upstreams.push(upstream);
    for (const entry of this.log) if (entry.version > start) upstream.emit('change', entry);
    if (resourceVersion) for (const event of added) history.seed(changesIn(event, ref));
    if (history.isTooLarge) throw new Error('too large');
    const metadata = { resourceVersion: `${start}`, annotations: { 'k8s.io/initial-events-end': 'true' } };
    return (async function* () {
      if (!resourceVersion) for (const event of added) yield* changesIn(event, ref);
      if (sendInitialEvents) yield* changesIn({ type: 'BOOKMARK', object: { metadata } }, ref);
      for await (const [{ type, before, object }] of entries) {
        const [was, is] = [picks(before), type !== 'DELETED' && picks(object)];
        if (was || is) yield* changesIn({ type: is ? (was ? 'MODIFIED' : 'ADDED') : 'DELETED', object }, ref);
      }
    })();
  }
}
