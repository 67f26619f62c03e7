import { Refusal } from '../../../contract/refusal.js';
import { clock } from '../../../support/clock.js';
import { type Revocable, RevocationList, type Revoked } from './revocation-list.js';

const MAX_ENTRIES_IN_MEMORY = 20_000;

/** Where the lists are kept. Not being able to tell is a thrown Outage. */
export interface RevocationStore {
  /** The list, if it is known as of `cacheSeconds` ago or later. This is on the hot path. */
  peek(list: string): Revoked | undefined;
  read(list: string): Promise<Revoked>;
  /** False if it was revoked already. Of several calls at once, on any replicas, one gets true. */
  add(revocable: Revocable): Promise<boolean>;
  close(): void;
}

/** For one process. */
export class MemoryStore implements RevocationStore {
  private readonly lists = new Map<string, RevocationList>();

  peek(list: string): RevocationList {
    return this.lists.get(list) ?? RevocationList.EMPTY;
  }

  async read(list: string): Promise<RevocationList> {
    return this.peek(list);
  }

  async add(revocable: Revocable): Promise<boolean> {
    const before = this.peek(revocable.list);
    if (before.has(revocable)) return false;
    const now = clock.wallTime();
    let size = 0;
    for (const [name, list] of this.lists) {
      if (list.expiresAt <= now) this.lists.delete(name);
      else size += list.size;
    }
    // To make room would bring a revoked token back.
    if (size >= MAX_ENTRIES_IN_MEMORY)
      throw new Refusal(503, 'limit', `the gateway's limit of ${size} revocations in memory is reached`);
    this.lists.set(revocable.list, before.with(revocable, now));
    return true;
  }

  close(): void {
    this.lists.clear();
  }
}
