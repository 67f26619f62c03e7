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

/** For a long loop: lets calls be served between its items. */
export async function* inTurns<Item>(items: Iterable<Item>): AsyncGenerator<Item> {
  for (const item of items) {
    yield item;
    await yieldIfDue(SLICE_MS / 2);
  }
}
