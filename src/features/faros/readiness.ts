import { field, listAt, type Manifest, walk } from '../../contract/dot-path.js';
import { Refusal } from '../../contract/refusal.js';

/** A command may run only in what the instance is now meant to be, and not in an earlier generation. */
export function checkReady(instance: Manifest): void {
  const generation = walk(instance, 'metadata.generation');
  const ready = listAt(instance, 'status.conditions').find(
    (condition) => field(condition, 'type') === 'Ready',
  );
  const phase = walk(instance, 'status.phase');
  if (phase === 'Failed') throw unmet('status.phase is Failed', 409);
  if (phase !== 'Ready') throw unmet('status.phase is not Ready');
  if (field(ready, 'status') !== 'True') throw unmet('status.conditions has no true Ready condition');
  if (walk(instance, 'status.observedGeneration') !== generation) {
    throw unmet('status.observedGeneration is not metadata.generation');
  }
  if (field(ready, 'observedGeneration') !== generation) {
    throw unmet("the Ready condition's observedGeneration is not metadata.generation");
  }
}

export function checkReadyOnRuntimeNetwork(instance: Manifest): void {
  checkReady(instance);
  if (walk(instance, 'status.farosNetworkPhase') !== 'runtime')
    throw unmet('status.farosNetworkPhase is not runtime', 409);
}

function unmet(problem: string, code: 409 | 503 = 503): Refusal {
  return new Refusal(code, 'resolve', `the instance is not ready: ${problem}`);
}
