import { type FSWatcher, statSync, watch } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { hasVanished } from './local-tree.js';

const QUIET_MS = 50;
const MAX_SETTLE_MS = 400;

/**
 * Tells that something has changed, not what: each round scans afresh. It watches directories and not
 * files, so a file that an editor replaces by a rename stays watched.
 */
export class Watcher {
  private watches: FSWatcher[] = [];
  private directories = new Set<string>();
  private events = 0;
  private isBlind = false;
  private wake: (() => void) | undefined;

  constructor(private readonly warn: (message: string) => void) {}

  /** Runs a scan, and then watches just the directories that it passed to `add`. */
  async during<Result>(scan: () => Promise<Result>): Promise<Result> {
    const old = this.watches;
    const known = this.directories;
    this.watches = [];
    this.directories = new Set();
    this.events = 0;
    this.isBlind = false;
    try {
      const result = await scan();
      // Git had listed a new directory before it was watched, so a file may have come in between.
      if ([...this.directories].some((directory) => !known.has(directory))) this.events++;
      return result;
    } finally {
      for (const each of old) each.close();
    }
  }

  add(directory: string, matters: (name: string) => boolean): void {
    const notice = (): void => {
      this.events++;
      this.wake?.();
    };
    try {
      const { ino, birthtimeMs } = statSync(directory);
      this.directories.add(`${ino} ${birthtimeMs}`);
      this.watches.push(
        watch(directory, (_event, name) => (!name || matters(name)) && notice()).on('error', notice),
      );
    } catch (error) {
      if (hasVanished(error)) return;
      this.isBlind = true;
      this.warn(
        `some directories cannot be watched (${(error as NodeJS.ErrnoException).code}), so changes take longer`,
      );
    }
  }

  /** Waits up to `timeoutMs` for a change, and then a moment for the rest of a burst. */
  async changed(timeoutMs: number, signal: AbortSignal | undefined): Promise<boolean> {
    if (this.events === 0 && !signal?.aborted) {
      const { promise, wake } = alarm(timeoutMs, signal);
      this.wake = wake;
      await promise;
    }
    const deadline = performance.now() + MAX_SETTLE_MS;
    for (let seen = 0; seen !== this.events && performance.now() < deadline; await sleep(QUIET_MS))
      seen = this.events;
    return this.events > 0 || this.isBlind;
  }

  close(): void {
    for (const each of this.watches.splice(0)) each.close();
  }
}

/** Resolves at the timeout, the abort or `wake`, whichever is first. */
function alarm(
  timeoutMs: number,
  signal: AbortSignal | undefined,
): { promise: Promise<void>; wake: () => void } {
  const woken = new AbortController();
  const wake = (): void => woken.abort();
  signal?.addEventListener('abort', wake, { signal: woken.signal });
  return { promise: sleep(timeoutMs, undefined, { signal: woken.signal }).then(wake, () => {}), wake };
}
