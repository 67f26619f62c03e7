import { annotationOf, isRecord, type Manifest, walk } from '../../contract/dot-path.js';
import type { ObjectRef } from '../../contract/object-ref.js';
import { Blocked } from '../../contract/refusal.js';
import type { Work } from '../../core/call/call.js';
import type { ObjectRequest } from '../../core/call/object-request.js';
import type { OpenStream, StreamRechecker } from '../../core/decision/stream-rechecker.js';
import type { ObjectStore } from '../../sources/object-store.js';
import { clock } from '../../support/clock.js';

/** Most calls are over by then. */
const MIN_AGE_MS = 1000;
const BLOCKED_ANNOTATION = 'sluice.dev/blocked';
const MAX_REASON_LENGTH = 200;
/** What could move a terminal's cursor or reorder a line, and half of a character that was cut. */
const NOT_TEXT = /[\s\p{Cc}\p{Cs}\p{Bidi_Control}]+/gu;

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

/** The annotation blocks whatever it holds: its value is only the reason. */
export function isBlocked(object: Manifest): boolean {
  const annotations = walk(object, 'metadata.annotations');
  return isRecord(annotations) && Object.hasOwn(annotations, BLOCKED_ANNOTATION);
}

export function checkNotBlocked(object: Manifest): void {
  if (!isBlocked(object)) return;
  const value = annotationOf(object, BLOCKED_ANNOTATION);
  const text = typeof value === 'string' ? value : '';
  const reason = text.slice(0, MAX_REASON_LENGTH).replace(NOT_TEXT, ' ').trim();
  throw new Blocked(`this object is blocked: ${reason || 'no reason is given'}`);
}
