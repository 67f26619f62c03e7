import { PassThrough } from 'node:stream';
import type { WatchEvent } from '../../../contract/collection.js';
import type { ObjectRef } from '../../../contract/object-ref.js';
import type { Informer, InformerHandler } from '../../../kube/informer.js';
import { clock } from '../../../support/clock.js';
import type { ShowPods } from '../show-pods.js';
import { changesIn } from './changes.js';
import { Feed } from './feed.js';
import type { Feeds } from './feeds.js';
import { type Bookmark, type Change, History, type Room } from './history.js';

/** An informer gets one with each renewal, which can be every few seconds. */
const BOOKMARK_MS = 30_000;

/** Listens in on an informer, and offers its changes to watchers. Each list begins a new feed. */
export class InformerFeed implements InformerHandler {
  private history: History | undefined;
  private listedVersion: bigint | undefined;
  private queue: PassThrough | undefined;
  private queuedBytes = 0;
  private bookmarkAt = 0;

  constructor(
    private readonly informer: Informer,
    private readonly ref: ObjectRef,
    private readonly parts: { feeds: Feeds; room: Room; queueRoom: Room; show: ShowPods },
  ) {}

  onListStart(): void {
    this.onClose();
    this.history = new History(this.parts.room, true, undefined);
  }

  onListEnd(version: string): void {
    this.listedVersion = BigInt(version);
  }

  onWatch(): void {
    const { history, listedVersion } = this;
    if (history && listedVersion !== undefined && !this.queue) this.offer(history, listedVersion);
  }

  onEvent(event: WatchEvent): void {
    if (!this.queue && this.history?.hasState) this.history.seed(changesIn(event, this.ref));
    if (!this.queue) return;
    for (const change of changesIn(event, this.ref)) {
      if (change.type === 'BOOKMARK' && clock.now() < this.bookmarkAt) continue;
      if (change.type === 'BOOKMARK') this.bookmarkAt = clock.now() + BOOKMARK_MS;
      if (this.queuedBytes > 0 && this.parts.queueRoom.freeBytes < 0) {
        // An informer waits for no watcher. These go on with a watch of their own, and the next feed has no state.
        this.onClose();
        const floor = change.type === 'BOOKMARK' ? change.version : change.version - 1n;
        this.offer(new History(this.parts.room, false, undefined), floor);
      }
      this.charge(change.bytes);
      this.queue?.write(change);
    }
  }

  onFailure(): void {
    this.onClose();
  }

  onClose(): void {
    this.queue?.destroy();
    this.charge(-this.queuedBytes);
    this.history?.drop();
    this.history = this.listedVersion = this.queue = undefined;
  }

  private charge(bytes: number): void {
    this.queuedBytes += bytes;
    this.parts.queueRoom.freeBytes -= bytes;
  }

  private offer(history: History, version: bigint): void {
    const { feeds, show } = this.parts;
    const queue = new PassThrough({ objectMode: true });
    history.floor = this.listedVersion = version;
    this.history = history;
    this.queue = queue;
    const labelSelector = this.informer.labelSelector ?? '';
    const feed = new Feed({ labelSelector, joinableUntil: Infinity, history, show });
    void feeds.offer(this.ref, feed, async () => this.changesOf(queue));
  }

  private async *changesOf(queue: PassThrough): AsyncGenerator<Change | Bookmark> {
    // Its only failure is that of being destroyed, which ends the feed.
    try {
      for await (const change of queue) {
        if (queue.destroyed) return;
        this.charge(-change.bytes);
        yield change;
      }
    } catch {}
  }
}
