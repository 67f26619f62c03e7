import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { afterAll, onTestFinished } from 'vitest';
import { injectClock, systemClock } from '../../dist/support/clock.js';

const LONGEST_DELAY_MS = 2 ** 31 - 1;

/** A clock that stands still until a test moves it. Only Sluice's own code, in this process, reads it. */
class ManualClock {
  // Not 0, which code may use for "never".
  #now = 1_000_000;
  #epoch = Date.now() - this.#now;
  /** When each timer is due, in the order in which they were set. */
  #dueAt = new Map();

  now = () => this.#now;
  wallTime = () => this.#epoch + this.#now;
  setTimeout = (run, ms, ...args) => this.#start(() => run(...args), ms, false);
  setInterval = (run, ms) => this.#start(run, ms, true);

  clear = (timer) => {
    // It may have been set before this clock was injected.
    timer?.close();
  };

  sleep = (ms, { signal } = {}) =>
    new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const abort = () => {
        timer.close();
        reject(signal.reason);
      };
      const timer = this.setTimeout(() => {
        signal?.removeEventListener('abort', abort);
        resolve();
      }, ms);
      signal?.addEventListener('abort', abort, { once: true });
    });

  /** How many timers are set. */
  get pending() {
    return this.#dueAt.size;
  }

  /** Steps the time of day, as an operator might. No timer notices. */
  setWallTime(ms) {
    this.#epoch = ms - this.#now;
  }

  /** Runs each timer that is due within `ms`, at its own time. The event loop turns once after each. */
  async advance(ms) {
    const end = this.#now + ms;
    for (;;) {
      await nextTurn();
      const [timer, dueAt] = [...this.#dueAt].reduce((a, b) => (b[1] < a[1] ? b : a), [null, Infinity]);
      if (dueAt > end) break;
      this.#now = Math.max(this.#now, dueAt);
      timer.fire();
    }
    this.#now = Math.max(this.#now, end);
  }

  /** Moves on and runs no timer, as when the event loop is busy. */
  skip(ms) {
    this.#now += ms;
  }

  /** Keeps moving until `promise` settles. For steps whose timing is not under test, such as stopping. */
  async runUntil(promise, stepMs = 10) {
    let isSettled = false;
    void Promise.allSettled([promise]).then(() => (isSettled = true));
    for (await sleep(1); !isSettled; await sleep(1)) await this.advance(stepMs);
    return promise;
  }

  #start(run, ms, repeats) {
    // As Node does.
    const delay = ms >= 1 && ms <= LONGEST_DELAY_MS ? ms : 1;
    let isCleared = false;
    const timer = {
      ref: () => timer,
      unref: () => timer,
      refresh: () => {
        this.#dueAt.delete(timer);
        if (!isCleared) this.#dueAt.set(timer, this.#now + delay);
        return timer;
      },
      close: () => {
        isCleared = true;
        this.#dueAt.delete(timer);
      },
      fire: () => {
        if (repeats) timer.refresh();
        else this.#dueAt.delete(timer);
        run();
      },
    };
    return timer.refresh();
  }
}

function inject(whenOver) {
  const clock = new ManualClock();
  injectClock(clock);
  whenOver(() => injectClock(systemClock));
  return clock;
}

/** For all the tests of a file. Call it at the top, before any hook that starts something. */
export const useClock = () => inject(afterAll);

/** For one test, which starts with no timer set. Call it in the test, or in `beforeEach`. */
export const clockForTest = () => inject(onTestFinished);
