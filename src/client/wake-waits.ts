import { setTimeout as sleep } from 'node:timers/promises';
import type { IdleState } from '../protocol/index-document.js';
import { isFromApiServer, SluiceError } from './errors.js';
import type { InstanceRef } from './transport.js';

const FIRST_LOOK_MS = 1000;
const MAX_LOOK_MS = 5000;
/** The highest `wakeSeconds`. */
const MAX_WAKE_MS = 3_600_000;

export interface WaitOptions {
  /** The time for an answer. A wait for a wake is added to it. */
  readonly timeoutMs?: number | undefined;
  /** Ends the call only if it waits for a wake, when the workload has not yet seen it. */
  readonly wakeSignal?: AbortSignal | undefined;
}

/** The calls that wait for one object. They share their looks at its index, and one notice. */
interface Waiters {
  count: number;
  isAnnounced: boolean;
  look: Promise<IdleState | 'noIdle' | 'unknown'> | undefined;
}

/** The gateway holds a call in silence while it wakes the workload. So a slow call asks the index, which wakes nothing. */
export class WakeWaits {
  private readonly waiters = new Map<string, Waiters>();

  constructor(
    private readonly stateOf: (ref: InstanceRef) => Promise<IdleState | undefined>,
    private readonly onWaking: ((ref: InstanceRef) => void) | undefined,
  ) {}

  /** `call` must end when `cut` aborts. `waking` is the object that it may wake, if any. */
  async run<Result>(
    waking: InstanceRef | undefined,
    { timeoutMs, wakeSignal }: WaitOptions,
    call: (cut: AbortSignal) => Promise<Result>,
  ): Promise<Result> {
    const cut = new AbortController();
    const over = new AbortController();
    let timer: NodeJS.Timeout | undefined;
    const allow = (extraMs: number): void => {
      clearTimeout(timer);
      if (timeoutMs === undefined) return;
      const late = (): void => cut.abort(new SluiceError('the workload did not answer in time'));
      timer = setTimeout(late, timeoutMs + extraMs);
    };
    let isHeld = false;
    const giveUp = (): void => cut.abort(wakeSignal?.reason);
    const onHeld = (): void => {
      if (isHeld) return;
      isHeld = true;
      allow(MAX_WAKE_MS);
      if (wakeSignal?.aborted) giveUp();
      wakeSignal?.addEventListener('abort', giveUp, { signal: over.signal });
    };

    allow(0);
    if (waking && (this.onWaking || timeoutMs !== undefined))
      this.watch(waking, onHeld, over.signal).catch(() => {});
    try {
      return await call(cut.signal);
    } catch (error) {
      cut.signal.throwIfAborted();
      if (isHeld && isFromApiServer(error) && [503, 504].includes(error.status ?? 0))
        error.message = `${waking?.name} was still waking when the API server ended the call, as it does after 60 s; the wake goes on, so try again: ${error.message}`;
      throw error;
    } finally {
      clearTimeout(timer);
      over.abort();
    }
  }

  private async watch(ref: InstanceRef, onHeld: () => void, over: AbortSignal): Promise<void> {
    await sleep(FIRST_LOOK_MS, undefined, { signal: over });
    over.throwIfAborted();
    const key = JSON.stringify([ref.resource, ref.namespace, ref.name]);
    const waiters = this.waiters.get(key) ?? { count: 0, isAnnounced: false, look: undefined };
    this.waiters.set(key, waiters);
    waiters.count++;
    over.addEventListener('abort', () => --waiters.count === 0 && this.waiters.delete(key));

    // Another replica of the gateway may answer, and learn of the wake only later.
    for (let delay = FIRST_LOOK_MS; ; delay = Math.min(delay * 2, MAX_LOOK_MS)) {
      waiters.look ??= this.stateOf(ref)
        .then(
          (state) => state ?? ('noIdle' as const),
          () => 'unknown' as const,
        )
        .finally(() => {
          waiters.look = undefined;
        });
      const state = await waiters.look;
      if (over.aborted || state === 'noIdle') return;
      if (state === 'suspended' || state === 'waking') onHeld();
      if (state === 'waking') break;
      await sleep(delay, undefined, { signal: over });
    }
    if (!waiters.isAnnounced) this.onWaking?.(ref);
    waiters.isAnnounced = true;
  }
}
