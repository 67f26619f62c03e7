import { setImmediate } from 'node:timers/promises';
import { clock } from '../../support/clock.js';

const TURN_MS = 5;

/** For a long loop: lets calls be served between its items. */
export async function* inTurns<Item>(items: Iterable<Item>): AsyncGenerator<Item> {
  let since = clock.now();
  for (const item of items) {
    yield item;
    if (clock.now() - since < TURN_MS) continue;
    await setImmediate();
    since = clock.now();
  }
}
