import type { Logger } from 'pino';
import type { Config } from '../config/load.js';
import { suspendAt } from '../contract/idle-policy.js';
import { credibleMarker } from '../contract/idle-state.js';
import type { Planner } from '../decision/planner.js';
import type { ActivitySummary } from '../protocol/index-document.js';
import type { ObjectWriter } from '../sources/object-writer.js';
import type { Source } from '../sources/source.js';
import { clock } from '../support/clock.js';
import { type Candidate, dueAt } from './candidate.js';
import { Candidates } from './candidates.js';
import { type IdleInstance, Leases } from './leases.js';
import { Suspender } from './suspender.js';
import { namesOf, Transitions } from './transitions.js';
import { Waker } from './waker.js';

/** Once may be a person. */
const UNDONE_TOO_OFTEN = 2;
const KEEPS_BEING_UNDONE =
  'something keeps undoing its suspension; if that is a GitOps tool, have it ignore the suspended fields';

export interface IdleOptions {
  readonly config: Config;
  readonly source: Source;
  readonly writer: ObjectWriter;
  readonly planner: Planner;
  readonly log: Logger;
  readonly onAwake: (seconds: number) => void;
}

/** The parts of `idle`, put together: recording on the object, suspending and waking. */
export class Idle {
  readonly leases: Leases;
  readonly waker: Waker;
  readonly transitions: Transitions;
  private readonly candidates: Candidates;
  private readonly suspender: Suspender;

  constructor({ config, source, writer, planner, log, onAwake }: IdleOptions) {
    const transitions = new Transitions(writer, log);
    const leases = new Leases(writer, log, (instance) => {
      // The waker logs a failure, and no caller is waiting to hear of it.
      this.waker.wake(instance, `an open call of "${instance.verb}"`).catch(() => {});
    });
    const candidates = new Candidates(config, source, log, ({ ref, idle, undone }, before) => {
      if (before && (idle.suspension !== before.idle.suspension || idle.wokenAt !== before.idle.wokenAt))
        planner.forget(ref);
      if (undone >= UNDONE_TOO_OFTEN && undone !== before?.undone) log.warn(namesOf(ref), KEEPS_BEING_UNDONE);
    });
    this.transitions = transitions;
    this.leases = leases;
    this.candidates = candidates;
    this.waker = new Waker({ writer, planner, leases, transitions, onAwake });
    this.suspender = new Suspender({ candidates, writer, leases, transitions });
  }

  /** For the index. */
  summary({ ref, uid, idle }: IdleInstance): ActivitySummary {
    const now = clock.wallTime();
    const lease = this.leases.peek(uid);
    const found = this.candidates.find(ref);
    const candidate = typeof found === 'object' && found.uid === uid ? found : undefined;
    const markedAt = Math.max(lease?.markedAt ?? 0, credibleMarker(candidate?.idle ?? idle, now) ?? 0);
    const isRunning = idle.suspension !== 'suspended';
    const obstacle = isRunning
      ? (idle.exemption ?? (typeof found === 'string' ? found : undefined))
      : undefined;
    const due = Math.max(
      (candidate && dueAt(candidate, now)) ?? 0,
      suspendAt(idle.policy, markedAt || candidate?.since || now),
    );
    return {
      recorded: !lease?.failure,
      reason: lease?.failure && `the marker cannot be written: ${lease.failure.message}`,
      lastActivity: timeOf(Math.max(lease?.lastActivity ?? 0, markedAt)),
      lastCall: lease?.lastActivity ? { type: lease.lastType, verb: lease.lastVerb } : undefined,
      suspendAt: isRunning && !obstacle ? timeOf(due) : undefined,
      notSuspended: obstacle ?? (isRunning ? troubleOf(candidate) : undefined),
    };
  }

  close(): void {
    for (const part of [this.suspender, this.candidates, this.waker]) part.close();
  }
}

function troubleOf(candidate: Candidate | undefined): string | undefined {
  return (
    candidate?.failure ?? ((candidate?.undone ?? 0) >= UNDONE_TOO_OFTEN ? KEEPS_BEING_UNDONE : undefined)
  );
}

function timeOf(ms: number): string | undefined {
  return ms > 0 ? new Date(ms).toISOString() : undefined;
}
