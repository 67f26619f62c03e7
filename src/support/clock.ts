import { setTimeout as sleep } from 'node:timers/promises';

/** All that the code knows of time. A test of a deadline injects a clock that it moves by hand. */
export const systemClock = {
  /** In milliseconds. It never goes back. */
  now: () => performance.now(),
  /** In milliseconds since the epoch. */
  wallTime: () => Date.now(),
  setTimeout: <Args extends unknown[]>(run: (...args: Args) => void, ms: number, ...args: Args) =>
    setTimeout(run, ms, ...args),
  setInterval: (run: () => void, ms: number) => setInterval(run, ms),
  clear: (timer: NodeJS.Timeout | undefined) => clearTimeout(timer),
  sleep: (ms: number, options?: { signal?: AbortSignal; ref?: boolean }) => sleep(ms, undefined, options),
};

export let clock = systemClock;

/** For the whole process. Call it before anything starts. */
export function injectClock(injected: typeof systemClock): void {
  clock = injected;
}
