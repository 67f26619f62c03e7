import { LRUCache } from 'lru-cache';
import type { Logger } from 'pino';
import { MIN_WATCH_SECONDS } from '../../../config/conflicts.js';
import { detailOf, Outage, Refusal } from '../../../contract/refusal.js';
import { Cache, load, SHORT_TTL_MS } from '../../../core/decision/cache.js';
import { itemKey, NoRoom } from '../../../kube/informer.js';
import type { Informers } from '../../../kube/informers.js';
import { LiveWatch } from '../../../sources/kubernetes/watch/live-watch.js';
import { clock } from '../../../support/clock.js';
import { Semaphore } from '../../../support/semaphore.js';
import { LEASES, type Leases, leaseNameOf, listIn, REVOKED } from './leases.js';
import { either, type Revocable, RevocationList, type Revoked } from './revocation-list.js';
import type { RevocationStore } from './store.js';

const MAX_WATCHED_BYTES = 3 * 2 ** 20;
const MAX_CACHED_BYTES = 2 ** 20;
const CLEAN_UP_MS = 60_000;
const MAX_TRIES = 8;
/** Between two writes of one list, so that no user or visitor can flood etcd. */
const WRITE_GAP_MS = 50;
const WRITE_QUEUE = {
  length: 64,
  waitMs: 5000,
  refusal: () => new Refusal(429, 'limit', 'too much is being revoked at once for this user'),
};

const bytesOf = (list: RevocationList | undefined): number => (list ? 300 + 150 * list.size : 0);

/** The lists that all replicas share. They come from a watch while that is live, and are read while it is not. */
export class ClusterStore implements RevocationStore {
  private watch: LiveWatch<RevocationList> | undefined;
  private watchedBytes = 0;
  private readonly reads: Cache<RevocationList>;
  /** What this replica has just written, which the watch and the reads may not show yet. */
  private readonly written: LRUCache<string, RevocationList>;
  private readonly writers = new Map<string, Semaphore>();
  private readonly cleaner = clock.setInterval(() => this.cleanUp(), CLEAN_UP_MS).unref();

  constructor(
    private readonly leases: Leases,
    private readonly informers: Informers,
    private readonly cacheMs: number,
    private readonly log: Logger,
  ) {
    const failureMs = Math.min(SHORT_TTL_MS, cacheMs);
    this.reads = new Cache<RevocationList>('revocations', { maxBytes: MAX_CACHED_BYTES, bytesOf, failureMs });
    const bounds = { maxSize: MAX_CACHED_BYTES, sizeCalculation: bytesOf };
    this.written = new LRUCache<string, RevocationList>({
      ...bounds,
      ttl: Math.ceil(cacheMs) + 1,
      ttlAutopurge: true,
      perf: clock,
    });
    this.cleanUp();
  }

  peek(name: string): Revoked | undefined {
    const list = this.watch?.isLive ? this.watched(name) : this.cached(name);
    return list && this.withWritten(name, list);
  }

  async read(name: string): Promise<Revoked> {
    // Not before the first use, so that an idle gateway watches nothing.
    if (this.cacheMs >= MIN_WATCH_SECONDS * 1000) this.watch ??= this.startWatch();
    return this.peek(name) ?? this.withWritten(name, await this.load(name));
  }

  async add(revocable: Revocable): Promise<boolean> {
    const { list } = revocable;
    const writer = this.writers.get(list) ?? new Semaphore(1, WRITE_QUEUE);
    this.writers.set(list, writer);
    return new Promise((resolve, reject) => {
      const write = async (): Promise<void> => {
        await this.write(revocable).then(resolve, reject);
        await clock.sleep(WRITE_GAP_MS, { ref: false });
      };
      writer
        .run(write)
        .catch(reject)
        .finally(() => writer.isIdle && this.writers.delete(list));
    });
  }

  close(): void {
    clock.clear(this.cleaner);
    this.watch?.close();
  }

  private async write(revocable: Revocable): Promise<boolean> {
    const name = revocable.list;
    for (let tries = 1; tries <= MAX_TRIES; tries++) {
      const { list: before, resourceVersion } = await this.leases.read(name);
      const isNew = !before.has(revocable);
      const list = isNew ? before.with(revocable, clock.wallTime()) : before;
      if (!isNew || (await this.leases.write(name, { list, resourceVersion }))) {
        this.written.set(name, list);
        return isNew;
      }
      await clock.sleep(Math.random() * WRITE_GAP_MS * tries);
    }
    throw new Outage('authenticate', `Lease "${leaseNameOf(name)}" keeps changing`);
  }

  private watched(name: string): RevocationList {
    return this.watch?.items.get(itemKey(this.leases.namespace, leaseNameOf(name))) ?? RevocationList.EMPTY;
  }

  private cached(name: string): RevocationList | undefined {
    const now = clock.now();
    const entry = this.reads.peek(name, now);
    // Whoever needs it after it has expired hears of the failure.
    if (entry && now >= entry.refreshAt) this.load(name).catch(() => {});
    return entry?.value;
  }

  private async load(name: string): Promise<RevocationList> {
    const lookup = { ttlMs: this.cacheMs, ask: async () => (await this.leases.read(name)).list };
    return (await this.reads.read(name, () => load({ ...lookup, check: (list) => list }), true)).value;
  }

  private withWritten(name: string, list: RevocationList): Revoked {
    const written = this.written.get(name);
    return written ? either(list, written) : list;
  }

  private startWatch(): LiveWatch<RevocationList> {
    const { namespace } = this.leases;
    return new LiveWatch<RevocationList>(
      this.informers.of(LEASES, namespace),
      { resource: LEASES.resource, namespace },
      this.cacheMs,
      {
        labelSelector: REVOKED,
        convert: (lease) => {
          if (this.watchedBytes > MAX_WATCHED_BYTES)
            throw new NoRoom('there are too many revocations to keep');
          return listIn(lease);
        },
        onChange: (now, before) => {
          this.watchedBytes += bytesOf(now) - bytesOf(before);
        },
      },
      this.log,
    );
  }

  private cleanUp(): void {
    this.leases
      .deleteExpired(clock.wallTime())
      .catch((error: unknown) =>
        this.log.warn({ error: detailOf(error) }, 'expired revocations are not deleted'),
      );
  }
}
