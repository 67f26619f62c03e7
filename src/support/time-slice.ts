import { setImmediate } from 'node:timers/promises';
import { clock } from './clock.js';

const SLICE_MS = 10;
let sliceStart = -Infinity;

/** Awaited in a loop of blocking calls, it lets the event loop run every `sliceMs`. */
export function yieldIfDue(sliceMs = SLICE_MS): Promise<void> | undefined {
  if (clock.now() < sliceStart + sliceMs) return undefined;
  return setImmediate().then(() => {
    sliceStart = clock.now();
  });
}
