import type { Logger } from 'pino';
import type { Manifest } from '../../contract/dot-path.js';
import type { ObjectRef } from '../../contract/object-ref.js';
import { detailOf, Refusal } from '../../contract/refusal.js';
import type { Metrics } from '../../core/telemetry/metrics.js';
import type { ObjectWriter } from '../../sources/kubernetes/writer.js';
import type { IdlePolicy } from './policy.js';
import { disown } from './restore.js';

const REASONS = { suspended: 'Suspended', woken: 'Woken', released: 'SuspensionUndone' } as const;
const WAKE_BUCKETS = [0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300];

export type Transition = keyof typeof REASONS;

interface Change {
  readonly ref: ObjectRef;
  readonly policy: IdlePolicy;
  /** As the change has left it. */
  readonly object: Manifest;
  readonly cause: string;
  readonly callId?: string | undefined;
}

/** Finishes each change that this replica has made, and tells of it: in the log, in an Event, and in metrics. */
export class Transitions {
  /** In seconds, for the wakes that this replica has begun. */
  readonly wakeTimes: ReturnType<Metrics['histogram']>;
  private readonly counts = { suspended: 0, woken: 0, released: 0 };
  private readonly failures = { suspended: 0, woken: 0, released: 0 };

  constructor(
    private readonly writer: ObjectWriter,
    private readonly log: Logger,
    metrics: Metrics,
  ) {
    const { counts, failures } = this;
    const counters = [
      ['suspensions', 'Objects suspended.', () => counts.suspended],
      ['suspension_failures', 'Suspensions that could not be written.', () => failures.suspended],
      ['suspensions_undone', 'Suspensions that someone else has reversed.', () => counts.released],
      ['wakes', 'Objects woken.', () => counts.woken],
      ['wake_failures', 'Wakes that could not be written.', () => failures.woken],
    ] as const;
    for (const [name, help, read] of counters) metrics.counter(`sluice_${name}_total`, help, read);
    const help = "From a wake's patch until the workload can be reached.";
    this.wakeTimes = metrics.histogram('sluice_wake_duration_seconds', help, WAKE_BUCKETS);
  }

  /** Never rejects, since the change itself has been made. */
  async note(transition: Transition, { ref, policy, object, cause, callId }: Change): Promise<void> {
    this.counts[transition]++;
    this.log.info({ ...namesOf(ref), cause, id: callId }, transition);
    const warn = (message: string) => (error: unknown) =>
      this.log.warn({ ...namesOf(ref), error: detailOf(error) }, message);
    await Promise.all([
      disown(this.writer, ref, policy, object).catch(warn('managedFields were not given up')),
      this.writer.recordEvent(object, REASONS[transition], cause).catch(warn('an Event was not written')),
    ]);
  }

  noteFailure(transition: Transition, ref: ObjectRef, error: unknown): void {
    // A 409 is about what is on the object, and no tenant may set off the operator's alerts.
    if (!(error instanceof Refusal && error.code === 409)) this.failures[transition]++;
    this.log.warn({ ...namesOf(ref), error: detailOf(error) }, `an object was not ${transition}`);
  }
}

/** As access records name an object. */
export function namesOf({ kind, namespace, name }: ObjectRef): object {
  return { resource: kind.resource, namespace, instance: name };
}
