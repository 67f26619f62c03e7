import { afterAll, beforeAll } from 'vitest';
import { useClock } from '../clock.js';
import { startFilesWorld } from './files-world.js';

/** A files world for the tests of one file. It is empty until their first hook has run. */
export function useFilesWorld(settings, rules, clock) {
  const world = {};
  beforeAll(async () => {
    Object.assign(world, await startFilesWorld(settings, rules, clock));
  });
  afterAll(() => world.stop?.());
  return world;
}

/** The same, with its gateways in this process and on `world.clock`. Its tests cannot be concurrent. */
export function useClockedWorld(settings, rules) {
  const clock = useClock();
  const world = useFilesWorld(settings, rules, clock);
  return Object.assign(world, {
    clock,
    pass: (...args) => world.gateway.pass(...args),
    within: (...args) => world.gateway.within(...args),
    after: (...args) => world.gateway.after(...args),
  });
}
