import { type FSWatcher, statSync, watch } from 'node:fs';
import { clock } from '../../support/clock.js';
import { hasVanished, type ScanHooks } from './local-tree.js';

const DEBOUNCE_MS = 50;
const MAX_DEBOUNCE_MS = 400;

/**
 * Tells that something has changed, not what: each round scans afresh. It watches directories and not
 * files, so a file that an editor replaces by a rename stays watched.
 */
export class Watcher {
  private watches: FSWatcher[] = [];
  private directories = new Set<string>();
  private events = 0;
  private isIncomplete = false;
  private wake: (() => void) | undefined;

  constructor(private readonly warn: (message: string) => void) {}

  /** Runs a scan, and then watches just the directories that it passed to `add`. */
  async during<Result>(scan: (add: ScanHooks['onDirectory']) => Promise<Result>): Promise<Result> {
    const old = this.watches;
    const known = this.directories;
    this.watches = [];
    this.directories = new Set();
    this.events = 0;
    this.isIncomplete = false;
    try {
      const result = await scan(this.add.bind(this));
      // Git had listed a new directory before it was watched, so a file may have come in between.
      if ([...this.directories].some((directory) => !known.has(directory))) this.events++;
      return result;
    } finally {
      for (const each of old) each.close();
    }
  }

  private add(directory: string, isRelevant: (name: string) => boolean): void {
    const notice = (): void => {
      this.events++;
      this.wake?.();
    };
    try {
      const { ino, birthtimeMs } = statSync(directory);
      this.directories.add(`${ino} ${birthtimeMs}`);
      this.watches.push(
        watch(directory, (_event, name) => (!name || isRelevant(name)) && notice()).on('error', notice),
      );
    } catch (error) {
      if (hasVanished(error)) return;
      this.isIncomplete = true;
      this.warn(
        `some directories cannot be watched (${(error as NodeJS.ErrnoException).code}), so changes take longer`,
      );
    }
  }

  /** Waits up to `timeoutMs` for a change, and then a moment for the rest of a burst. */
  async changed(timeoutMs: number, signal: AbortSignal | undefined): Promise<boolean> {
    if (this.events === 0 && !signal?.aborted) {
      const woken = new AbortController();
      this.wake = () => woken.abort();
      signal?.addEventListener('abort', this.wake, { signal: woken.signal });
      await clock.sleep(timeoutMs, { signal: woken.signal }).then(this.wake, () => {});
    }
    const deadline = clock.now() + MAX_DEBOUNCE_MS;
    for (let seen = 0; seen !== this.events && clock.now() < deadline; await clock.sleep(DEBOUNCE_MS))
      seen = this.events;
    return this.events > 0 || this.isIncomplete;
  }

  close(): void {
    for (const each of this.watches.splice(0)) each.close();
  }
}
