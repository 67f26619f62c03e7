import { type Manifest, walk } from '../../contract/dot-path.js';
import { messageOf, Refusal } from '../../contract/refusal.js';
import type { ObjectWriter } from '../../sources/kubernetes/writer.js';
import { clock } from '../../support/clock.js';
import type { ActivityMarkers } from './activity-markers.js';
import { type Candidate, dueAt } from './candidate.js';
import type { Candidates } from './candidates.js';
import { releasePatch, suspendPatch } from './patches.js';
import { restore } from './restore.js';
import type { Transition, Transitions } from './transitions.js';
import type { UnattendedUse } from './unattended-use.js';
import type { UnboundNamespaces } from './unbound.js';

/** Replicas look at different moments, so one usually sees another's patch before it sends its own. */
const TICK_MS = 500;
const MAX_PATCHES_AT_ONCE = 8;
/** After a conflict, the watch soon brings a newer version, which is tried at once. */
const RETRY_MS = 30_000;

/** Suspends what is due, and wakes what may no longer be suspended. Every replica does, with no leader: each patch applies only to the version that showed the object idle. */
export class Suspender {
  private readonly timer = clock.setInterval(() => this.sweep(), TICK_MS).unref();
  /** Each object is judged just before its turn. */
  private due: Iterator<Candidate, void> | undefined;
  private patchesInFlight = 0;

  constructor(
    private readonly candidates: Candidates,
    private readonly writer: ObjectWriter,
    private readonly markers: ActivityMarkers,
    private readonly transitions: Transitions,
    private readonly unbound: UnboundNamespaces,
    private readonly unattended: UnattendedUse,
  ) {}

  close(): void {
    clock.clear(this.timer);
    this.due = undefined;
  }

  /** It drops what is left of the last sweep, which knows nothing of an outage since, and waits for no slow patch. */
  private sweep(): void {
    this.unbound.sweep();
    this.due = this.work();
    this.startPatches();
  }

  private startPatches(): void {
    while (this.patchesInFlight < MAX_PATCHES_AT_ONCE) {
      const candidate = this.due?.next().value;
      if (!candidate) return;
      this.patchesInFlight++;
      void this.change(candidate).finally(() => {
        this.patchesInFlight--;
        this.startPatches();
      });
    }
  }

  private *work(): Generator<Candidate, void> {
    for (const { candidates, steadyMs } of this.candidates.collections()) {
      let now = clock.wallTime();
      for (const candidate of candidates) {
        if (now < (candidate.retryAt ?? 0)) continue;
        if (transitionOf(candidate) === 'suspended' && !this.isIdle(candidate, steadyMs, now)) continue;
        if (!this.unbound.mayTry(candidate.ref)) continue;
        yield candidate;
        now = clock.wallTime();
      }
    }
  }

  private isIdle(candidate: Candidate, steadyMs: number, now: number): boolean {
    const { afterMs } = candidate.idle.policy;
    // During an outage, other replicas have served calls that they could not record.
    if (steadyMs < afterMs || now < (dueAt(candidate, now) ?? Infinity)) return false;
    return now >= (this.markers.peek(candidate.uid)?.lastActivity ?? 0) + afterMs;
  }

  private async change(candidate: Candidate): Promise<void> {
    const { ref, idle } = candidate;
    const transition = transitionOf(candidate);
    candidate.retryAt = clock.wallTime() + RETRY_MS;
    try {
      const object = await this.patch(candidate, transition);
      this.unbound.noteSuccess(ref);
      const cause = causeOf(transition, candidate);
      if (object) await this.transitions.note(transition, { ref, policy: idle.policy, object, cause });
    } catch (error) {
      // What is wrong with the annotation stays wrong until there is a newer version.
      if (error instanceof Refusal && error.code === 409) candidate.retryAt = Infinity;
      candidate.failure = `the last try failed: ${messageOf(error)}`;
      if (this.unbound.noteFailure(ref, error)) candidate.retryAt = 0;
      else this.transitions.noteFailure(transition, ref, error);
    }
  }

  private async patch(candidate: Candidate, transition: Transition): Promise<Manifest | undefined> {
    const { ref, idle, trimmed } = candidate;
    if (transition === 'woken')
      return restore(this.writer, ref, idle.policy, (object) => versionOf(object) === versionOf(trimmed));
    if (!(await this.candidates.isPolicyCurrent(candidate))) return undefined;
    if (transition === 'suspended' && (await this.unattended.mayBeInUse(candidate))) return undefined;
    const now = new Date(clock.wallTime());
    const patch =
      transition === 'released' ? releasePatch(trimmed, now) : suspendPatch(trimmed, idle.policy, now);
    const result = await this.writer.patch(ref, patch);
    if (result.type === 'invalid') throw new Error(result.message);
    return result.type === 'patched' ? result.object : undefined;
  }
}

function versionOf(object: Manifest): unknown {
  return walk(object, 'metadata.resourceVersion');
}

function transitionOf({ idle, wakeCause }: Candidate): Transition {
  if (wakeCause) return 'woken';
  return idle.suspension === 'overridden' ? 'released' : 'suspended';
}

function causeOf(transition: Transition, { idle, wakeCause }: Candidate): string {
  if (transition === 'released') return 'someone else has changed a suspended field';
  return wakeCause ?? `no activity for ${idle.policy.afterMs / 1000} s`;
}
