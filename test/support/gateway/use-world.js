import { afterAll, beforeAll } from 'vitest';
import { startFilesWorld } from './files-world.js';

/** A files world for the tests of one file. It is empty until their first hook has run. */
export function useFilesWorld(settings, rules) {
  const world = {};
  beforeAll(async () => {
    Object.assign(world, await startFilesWorld(settings, rules));
  });
  afterAll(() => world.stop?.());
  return world;
}
