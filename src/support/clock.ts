import { setTimeout as sleep } from 'node:timers/promises';

/** All that the code knows of time. A test of a deadline injects a clock that it moves by hand. */
export const systemClock = {
  /** In milliseconds. It never goes back. */
  now: performance.now.bind(performance),
  /** In milliseconds since the epoch. */
  wallTime: Date.now,
  setTimeout: setTimeout as <Args extends unknown[]>(
    run: (...args: Args) => void,
    ms: number,
    ...args: Args
  ) => NodeJS.Timeout,
  setInterval: setInterval as (run: () => void, ms: number) => NodeJS.Timeout,
  clear: clearTimeout,
  sleep: (ms: number, options?: { signal?: AbortSignal; ref?: boolean }) => sleep(ms, undefined, options),
};

export let clock = systemClock;

/** For the whole process. Call it before anything starts. */
export function injectClock(injected: typeof systemClock): void {
  clock = injected;
}
