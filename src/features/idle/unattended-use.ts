import { Refusal } from '../../contract/refusal.js';
import type { Core } from '../../core/core.js';
import { type ActivityMarkers, hasIdle } from './activity-markers.js';
import type { Candidate } from './candidate.js';

/** A busy workload may miss a question. One that never answers must still be suspended. */
const MAX_UNANSWERED = 2;

/** Asks a workload whether it is in use. The replica that started a command, and kept it awake, may be gone. */
export class UnattendedUse {
  private readonly unanswered = new WeakMap<Candidate, number>();

  constructor(
    private readonly core: Core,
    private readonly markers: ActivityMarkers,
  ) {}

  /** It renews the marker of one that is. */
  async mayBeInUse(candidate: Candidate): Promise<boolean> {
    const { ref, trimmed } = candidate;
    const { core } = this;
    const found = await core.findWork(ref);
    const instance = found.find(({ active }) => active)?.active;
    if (hasIdle(instance)) {
      if (!core.planner.serves(ref, (await core.source.store.object(ref)) ?? trimmed)) return false;
      this.markers.touch(instance, 'exec');
      return true;
    }
    if (!found.some(({ failure }) => failure instanceof Refusal && failure.code === 504)) return false;
    const count = (this.unanswered.get(candidate) ?? 0) + 1;
    this.unanswered.set(candidate, count);
    return count <= MAX_UNANSWERED;
  }
}
