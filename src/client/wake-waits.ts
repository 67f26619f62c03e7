import type { IdleState } from '../protocol/index-document.js';
import { clock } from '../support/clock.js';
import { isFromApiServer, SluiceError } from './errors.js';

const FIRST_POLL_MS = 1000;
const MAX_POLL_MS = 5000;
/** The highest `wakeSeconds`. */
const MAX_WAKE_MS = 3_600_000;

export interface WaitOptions {
  /** The time for an answer. A wait for a wake is added to it. */
  readonly timeoutMs?: number | undefined;
  /** Ends the call only if it waits for a wake, when the workload has not yet seen it. */
  readonly wakeSignal?: AbortSignal | undefined;
}

/** The calls that wait for one object. They share their polls of its index, and one notice. */
interface Waiters {
  count: number;
  isAnnounced: boolean;
  poll?: Promise<IdleState | 'unknown' | undefined> | undefined;
}

/** The gateway holds a call in silence while it wakes the workload. So a slow call asks the index, which wakes nothing. */
export class WakeWaits<Ref extends { name: string; resource?: string; namespace?: string }> {
  private readonly waiters = new Map<string, Waiters>();

  constructor(
    private readonly stateOf: (ref: Ref) => Promise<IdleState | undefined>,
    private readonly onWaking: ((ref: Ref) => void) | undefined,
  ) {}

  /** `call` must end when `abort` aborts. `waking` is the object that it may wake, if any. */
  async run<Result>(
    waking: Ref | undefined,
    { timeoutMs, wakeSignal }: WaitOptions,
    call: (abort: AbortSignal) => Promise<Result>,
  ): Promise<Result> {
    const abort = new AbortController();
    const finished = new AbortController();
    let timer: NodeJS.Timeout | undefined;
    const setDeadline = (extraMs: number): void => {
      clock.clear(timer);
      if (timeoutMs === undefined) return;
      const expire = (): void => abort.abort(new SluiceError('the workload did not answer in time'));
      timer = clock.setTimeout(expire, timeoutMs + extraMs);
    };
    let isWaitingForWake = false;
    const giveUp = (): void => abort.abort(wakeSignal?.reason);
    const onWaitingForWake = (): void => {
      if (isWaitingForWake) return;
      isWaitingForWake = true;
      setDeadline(MAX_WAKE_MS);
      if (wakeSignal?.aborted) giveUp();
      wakeSignal?.addEventListener('abort', giveUp, { signal: finished.signal });
    };

    setDeadline(0);
    if (waking && (this.onWaking || timeoutMs !== undefined))
      this.watch(waking, onWaitingForWake, finished.signal).catch(() => {});
    try {
      return await call(abort.signal);
    } catch (error) {
      abort.signal.throwIfAborted();
      if (isWaitingForWake && isFromApiServer(error) && [503, 504].includes(error.status ?? 0))
        error.message = `${waking?.name} was still waking when the API server ended the call, as it does after 60 s; the wake goes on, so try again: ${error.message}`;
      throw error;
    } finally {
      clock.clear(timer);
      finished.abort();
    }
  }

  private async watch(ref: Ref, onWaitingForWake: () => void, finished: AbortSignal): Promise<void> {
    await clock.sleep(FIRST_POLL_MS, { signal: finished });
    finished.throwIfAborted();
    const key = JSON.stringify([ref.resource, ref.namespace, ref.name]);
    const waiters = this.waiters.get(key) ?? { count: 0, isAnnounced: false };
    this.waiters.set(key, waiters);
    waiters.count++;
    finished.addEventListener('abort', () => --waiters.count === 0 && this.waiters.delete(key));

    // Another replica of the gateway may answer, and learn of the wake only later.
    for (let delay = FIRST_POLL_MS; ; delay = Math.min(delay * 2, MAX_POLL_MS)) {
      waiters.poll ??= this.stateOf(ref).catch(() => 'unknown' as const);
      const state = await waiters.poll;
      waiters.poll = undefined;
      // An object with no state is never suspended.
      if (finished.aborted || !state) return;
      if (state === 'suspended' || state === 'waking') onWaitingForWake();
      if (state === 'waking') break;
      await clock.sleep(delay, { signal: finished });
    }
    if (!waiters.isAnnounced) this.onWaking?.(ref);
    waiters.isAnnounced = true;
  }
}
