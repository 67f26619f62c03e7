import type { Manifest } from '../../contract/dot-path.js';
import type { ObjectRef } from '../../contract/object-ref.js';
import { Refusal } from '../../contract/refusal.js';
import type { ObjectWriter } from '../../sources/kubernetes/writer.js';
import { clock } from '../../support/clock.js';
import { cannotWake, disownPatch, wakePatch } from './patches.js';
import type { IdlePolicy } from './policy.js';
import { idleStatusOf } from './state.js';

/** A controller that is scaling writes the status many times. Later tries have a pause between them. */
const TRIES = { quick: 4, most: 40, pauseMs: 125 };

/** Wakes the object, if it is suspended and `mayWake` agrees. Gives it if this call has woken it. Throws a Refusal. */
export async function restore(
  writer: ObjectWriter,
  ref: ObjectRef,
  policy: IdlePolicy,
  mayWake: (object: Manifest) => boolean = () => true,
): Promise<Manifest | undefined> {
  for (let tries = 0; tries < TRIES.most; tries++) {
    await pause(tries);
    const object = await writer.read(ref);
    if (!object || !mayWake(object) || idleStatusOf(object, policy).suspension !== 'suspended')
      return undefined;
    const result = await writer.patch(ref, wakePatch(object, policy, new Date(clock.wallTime())));
    if (result.type === 'invalid') throw cannotWake(result.message);
    if (result.type === 'patched') return result.object;
  }
  throw new Refusal(503, 'resolve', 'the workload cannot be woken: its object keeps changing; try again');
}

/** Follows each suspension and wake. `patched` is the object as that left it. */
export async function disown(
  writer: ObjectWriter,
  ref: ObjectRef,
  policy: IdlePolicy,
  patched: Manifest,
): Promise<void> {
  for (let tries = 0; tries < TRIES.most; tries++) {
    await pause(tries);
    const object = tries === 0 ? patched : await writer.read(ref);
    const patch = object && disownPatch(object, policy);
    if (!patch) return;
    const result = await writer.patch(ref, patch);
    if (result.type === 'invalid') throw new Error(result.message);
    if (result.type === 'patched') return;
  }
  throw new Error('the object keeps changing');
}

async function pause(tries: number): Promise<void> {
  if (tries >= TRIES.quick) await clock.sleep(TRIES.pauseMs);
}
