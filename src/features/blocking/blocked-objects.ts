import type { Manifest } from '../../contract/dot-path.js';
import type { ObjectRef } from '../../contract/object-ref.js';
import { Blocked } from '../../contract/refusal.js';
import type { ObjectRequest } from '../../core/call/object-request.js';
import type { Work } from '../../core/call/work.js';
import type { OpenStream, StreamRechecker } from '../../core/decision/stream-rechecker.js';
import type { ObjectStore } from '../../sources/object-store.js';
import { clock } from '../../support/clock.js';
import { checkNotBlocked } from './block.js';

/** Most calls are over by then. */
const MIN_AGE_MS = 1000;

/** Streams are rechecked anyway. This has commands and slow calls rechecked too, but ends them only for a block. */
export class BlockedObjects {
  private readonly rechecked = new Map<Work, { stream: OpenStream; request: ObjectRequest }>();

  private readonly reads = new Map<string, Promise<Manifest | undefined>>();

  constructor(
    private readonly rechecker: StreamRechecker,
    private readonly store: Pick<ObjectStore, 'object'>,
  ) {}

  sweep(open: readonly Work[]): void {
    const startedBy = clock.now() - MIN_AGE_MS;
    const slow = new Set(
      open.filter(({ hasNoDeadline, startedAt }) => !hasNoDeadline && startedAt < startedBy),
    );
    for (const [work, { stream, request }] of this.rechecked) {
      if (slow.has(work)) continue;
      this.rechecker.remove(stream, request);
      this.rechecked.delete(work);
    }
    for (const work of slow) {
      const { instance, request } = work;
      if (!instance || !request || this.rechecked.has(work)) continue;
      const stream: OpenStream = {
        instance,
        fail: (refusal) => {
          if (refusal instanceof Blocked) work.fail(refusal);
          else if (refusal.code === 401 || refusal.code === 403) void this.checkAsGateway(work, instance.ref);
        },
      };
      this.rechecker.add(stream, request);
      this.rechecked.set(work, { stream, request });
    }
  }

  /** The recheck has stopped at a caller who has lost their right, before it could see a block. */
  private async checkAsGateway(work: Work, ref: ObjectRef): Promise<void> {
    const read = this.reads.get(ref.key) ?? this.store.object(ref).finally(() => this.reads.delete(ref.key));
    this.reads.set(ref.key, read);
    try {
      checkNotBlocked((await read) ?? {});
    } catch (error) {
      // Without the reason, which is for those who may get the object.
      if (error instanceof Blocked) work.fail(new Blocked('this object is blocked'));
    }
  }
}
