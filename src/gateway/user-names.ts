import { LRUCache } from 'lru-cache';
import type { Caller } from '../contract/caller.js';
import type { Source } from '../sources/source.js';
import { within } from '../support/deadline.js';

const UNKNOWN = 'unknown';
const MAX_NAMES = 100_000;
const RETRY_MS = 5000;
const PATIENCE_MS = 500;

interface Entry {
  readonly name: Promise<string>;
  retryAt: number;
}

/** Who a token belongs to, for messages and records. That never changes, and no decision rests on it. */
export class UserNames {
  private readonly entries = new LRUCache<string, Entry>({ maxSize: MAX_NAMES, sizeCalculation: () => 1 });

  constructor(private readonly source: Pick<Source, 'userName'>) {}

  of(caller: Caller, workspace: string | undefined): Promise<string> {
    if (caller.type === 'user') return Promise.resolve(caller.identity.user);
    const known = this.entries.get(caller.key);
    if (known && performance.now() < known.retryAt) return known.name;
    const name = this.source.userName(caller, workspace).catch(() => {
      entry.retryAt = performance.now() + RETRY_MS;
      return UNKNOWN;
    });
    const entry: Entry = { name, retryAt: Infinity };
    this.entries.set(caller.key, entry);
    return name;
  }

  /** For a caller who is waiting. */
  soon(caller: Caller, workspace: string): Promise<string> {
    return within(PATIENCE_MS, this.of(caller, workspace), () => UNKNOWN);
  }

  /** Asks no one. */
  remembered(caller: Caller): Promise<string> | undefined {
    return caller.type === 'user' ? this.of(caller, undefined) : this.entries.get(caller.key)?.name;
  }

  clear(): void {
    this.entries.clear();
  }
}
