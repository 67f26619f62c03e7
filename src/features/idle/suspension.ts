import type { Core } from '../../core/core.js';
import type { Informers } from '../../kube/informers.js';
import type { ActivitySummary } from '../../protocol/index-document.js';
import type { ObjectWriter } from '../../sources/object-writer.js';
import { clock } from '../../support/clock.js';
import { ActivityMarkers, type IdleInstance } from './activity-markers.js';
import { type Candidate, dueAt } from './candidate.js';
import { Candidates } from './candidates.js';
import { registerIdleMetrics } from './metrics.js';
import { suspendAt } from './policy.js';
import { credibleMarker } from './state.js';
import { Suspender } from './suspender.js';
import { namesOf, Transitions } from './transitions.js';
import { wakeProbe } from './wake-probe.js';
import { Waker } from './waker.js';

/** Once may be a person. */
const UNDONE_TOO_OFTEN = 2;
const KEEPS_BEING_UNDONE =
  'something keeps undoing its suspension; if that is a GitOps tool, have it ignore the suspended fields';

/** The parts that need to write objects, put together: recording activity, suspending and waking. */
export class Suspension {
  readonly markers: ActivityMarkers;
  readonly waker: Waker;
  private readonly candidates: Candidates;
  private readonly suspender: Suspender;

  constructor(
    { config, source, planner, activityWrites, metrics, log }: Core,
    writer: ObjectWriter,
    informers: Informers,
  ) {
    const transitions = new Transitions(writer, log);
    const markers = new ActivityMarkers(writer, activityWrites, (instance) => {
      // The waker logs a failure, and no caller is waiting to hear of it.
      this.waker.wake(instance, `an open call of "${instance.verb}"`).catch(() => {});
    });
    const candidates = new Candidates(
      config,
      informers,
      source.store,
      log,
      ({ ref, idle, undone }, before) => {
        if (before && (idle.suspension !== before.idle.suspension || idle.wokenAt !== before.idle.wokenAt))
          planner.forget(ref);
        if (undone >= UNDONE_TOO_OFTEN && undone !== before?.undone)
          log.warn(namesOf(ref), KEEPS_BEING_UNDONE);
      },
    );
    const onAwake = registerIdleMetrics(metrics, transitions);
    this.markers = markers;
    this.candidates = candidates;
    this.waker = new Waker({
      writer,
      planner,
      probeFor: (needed) => wakeProbe(needed, source.store, planner),
      markers,
      transitions,
      onAwake,
    });
    this.suspender = new Suspender({ candidates, writer, markers, transitions });
  }

  /** For the index. */
  summary({ ref, uid, idle }: IdleInstance): ActivitySummary {
    const now = clock.wallTime();
    const marker = this.markers.peek(uid);
    const found = this.candidates.find(ref);
    const candidate = typeof found === 'object' && found.uid === uid ? found : undefined;
    const markedAt = Math.max(marker?.markedAt ?? 0, credibleMarker(candidate?.idle ?? idle, now) ?? 0);
    const isRunning = idle.suspension !== 'suspended';
    const obstacle = isRunning
      ? (idle.exemption ?? (typeof found === 'string' ? found : undefined))
      : undefined;
    const due = Math.max(
      (candidate && dueAt(candidate, now)) ?? 0,
      suspendAt(idle.policy, markedAt || candidate?.since || now),
    );
    return {
      recorded: !marker?.failure,
      reason: marker?.failure && `the marker cannot be written: ${marker.failure.message}`,
      lastActivity: timeOf(Math.max(marker?.lastActivity ?? 0, markedAt)),
      lastCall: marker?.lastActivity ? { type: marker.lastType, verb: marker.lastVerb } : undefined,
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
