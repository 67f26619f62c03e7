import { clock } from './clock.js';

/** The promise's outcome or, after `ms`, that of `otherwise`. The work behind the promise is not stopped. */
export function within<Result>(
  ms: number,
  promise: Promise<Result>,
  otherwise: () => Result,
): Promise<Result> {
  let timer: NodeJS.Timeout;
  const late = new Promise<void>((resolve) => {
    timer = clock.setTimeout(resolve, ms);
  });
  return Promise.race([promise, late.then(otherwise)]).finally(() => clock.clear(timer));
}

/** Waits for the promise, but no longer than `ms`. */
export function atMost(ms: number, promise: Promise<unknown>): Promise<unknown> {
  return within(ms, promise, () => undefined);
}
