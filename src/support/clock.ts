import { setTimeout as sleep } from 'node:timers/promises';

/** All that the code knows of time. A test of a deadline injects a clock that it moves by hand. */
export interface Clock {
  /** In milliseconds. It never goes back. */
  now(): number;
  /** In milliseconds since the epoch. */
  wallTime(): number;
  setTimeout<Args extends unknown[]>(run: (...args: Args) => void, ms: number, ...args: Args): NodeJS.Timeout;
  setInterval(run: () => void, ms: number): NodeJS.Timeout;
  clear(timer: NodeJS.Timeout | undefined): void;
  sleep(ms: number, options?: { signal?: AbortSignal | undefined; ref?: boolean }): Promise<void>;
}

export const systemClock: Clock = {
  now: () => performance.now(),
  wallTime: () => Date.now(),
  setTimeout: (run, ms, ...args) => setTimeout(run, ms, ...args),
  setInterval: (run, ms) => setInterval(run, ms),
  clear: (timer) => clearTimeout(timer),
  sleep: (ms, options) => sleep(ms, undefined, options),
};

export let clock: Clock = systemClock;

/** For the whole process. Call it before anything starts. */
export function injectClock(injected: Clock): void {
  clock = injected;
}
