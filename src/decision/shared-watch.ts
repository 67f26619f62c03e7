import type { PodEvent } from '../protocol/pods.js';
import { clock } from '../support/clock.js';
import { Semaphore } from '../support/semaphore.js';
import { yieldIfDue } from '../support/time-slice.js';
import type { Backlog, VersionedEvent } from './watch-backlog.js';

/** The longest that one watcher stays. */
export const MAX_WATCH_SECONDS = 30 * 60;
/** So that the last one to join can stay as long as any. */
export const SHARED_WATCH_SECONDS = 2 * MAX_WATCH_SECONDS + 60;
/** Bookmarks come about once a minute. A watch that is silent for longer may have lost its connection. */
const MAX_SILENCE_MS = 90_000;
const SLICE_MS = 2;

/** A caller who has been allowed to watch. */
export interface Watcher {
  /** Aborts when it leaves. */
  readonly signal: AbortSignal;
  readonly isBackedUp: boolean;
  readonly hasBegun: boolean;
  readonly hasSent: boolean;
  /** The watch is open. It may be called twice. */
  begin(): void;
  /** It takes the event even while backed up, and answers for the memory. */
  send(event: PodEvent): void;
  drained(): Promise<void>;
}

export type OpenWatch = (signal: AbortSignal) => Promise<AsyncIterable<VersionedEvent>>;

interface Follower {
  readonly start: bigint | undefined;
  end(error?: unknown): void;
}

const writing = new Semaphore(1);

/** All watches write in turn, and leave the event loop to other calls in between. */
export function inWritingTurn<Result>(write: () => Result): Promise<Result> {
  return writing.run(async () => {
    await yieldIfDue(SLICE_MS);
    return write();
  });
}

/** One watch of the source, for any number of watchers. It goes at the pace of the fastest, and ends with the last. */
export class SharedWatch {
  private readonly followers = new Map<Watcher, Follower>();
  private readonly stopped = new AbortController();
  private readonly startedAt = clock.now();
  private heardAt = this.startedAt;
  private isOpen = false;
  private isPaused = false;

  constructor(
    readonly backlog: Backlog,
    private readonly onStop: () => void,
  ) {}

  /** For the first watcher. Like `join`'s, the promise settles when the watcher leaves or the watch ends. */
  start(open: OpenWatch, watcher: Watcher): Promise<void> {
    const following = this.follow(watcher, undefined);
    this.run(open).then(
      () => this.stop(),
      (error: unknown) => this.stop(error),
    );
    return following;
  }

  /** Undefined if this watch cannot give the watcher all that it is owed, up to date. */
  join(watcher: Watcher, start: bigint | undefined): Promise<void> | undefined {
    if (watcher.signal.aborted) return Promise.resolve();
    const now = clock.now();
    const isFresh = now - this.heardAt < MAX_SILENCE_MS && now - this.startedAt < MAX_WATCH_SECONDS * 1000;
    const missed = isFresh && !this.isPaused && this.backlog.missed(start);
    if (!missed) return undefined;
    const following = this.follow(watcher, start);
    if (this.isOpen) watcher.begin();
    for (const event of missed) watcher.send(event);
    return following;
  }

  private follow(watcher: Watcher, start: bigint | undefined): Promise<void> {
    return new Promise((resolve, reject) => {
      const leave = (): void => {
        end();
        if (this.followers.size === 0) this.stop();
      };
      const end = (error?: unknown): void => {
        this.followers.delete(watcher);
        watcher.signal.removeEventListener('abort', leave);
        if (error) reject(error);
        else resolve();
      };
      this.followers.set(watcher, { start, end });
      watcher.signal.addEventListener('abort', leave);
    });
  }

  private async run(open: OpenWatch): Promise<void> {
    const events = await open(this.stopped.signal);
    this.isOpen = true;
    for (const watcher of this.followers.keys()) watcher.begin();
    for await (const added of events) {
      this.heardAt = clock.now();
      this.backlog.add(added);
      // Whoever joins meanwhile gets this event from the backlog.
      for (const [watcher, { start = -1n }] of [...this.followers])
        if (added.version > start) await inWritingTurn(() => watcher.send(added.event));
      await this.untilOneHasRoom();
      if (this.stopped.signal.aborted) return;
    }
  }

  private async untilOneHasRoom(): Promise<void> {
    for (;;) {
      const watchers = [...this.followers.keys()];
      this.isPaused = watchers.length > 0 && watchers.every(({ isBackedUp }) => isBackedUp);
      if (!this.isPaused) return;
      await Promise.race(watchers.map((watcher) => watcher.drained()));
    }
  }

  private stop(error?: unknown): void {
    this.stopped.abort();
    this.backlog.drop();
    this.onStop();
    for (const { end } of this.followers.values()) end(error);
  }
}
