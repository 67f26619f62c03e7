import { describe } from 'vitest';
import { absentWorkload } from './source-suite/absent-workload.js';
import { confinement } from './source-suite/confinement.js';
import { execRights } from './source-suite/exec-rights.js';
import { refusing } from './source-suite/refusing.js';
import { serving } from './source-suite/serving.js';

/** What must hold on every source and transport. `getWorld` gives the running world. */
export function sourceSuite(getWorld) {
  describe('serving', () => serving(getWorld));
  describe('refusing', () => refusing(getWorld));
  describe('confinement', () => confinement(getWorld));
  describe('an absent workload', () => absentWorkload(getWorld));
  describe('exec', () => execRights(getWorld));
}
