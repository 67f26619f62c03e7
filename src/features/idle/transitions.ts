import type { Logger } from 'pino';
import type { Manifest } from '../../contract/dot-path.js';
import type { ObjectRef } from '../../contract/object-ref.js';
import { detailOf, Refusal } from '../../contract/refusal.js';
import type { ObjectWriter } from '../../sources/object-writer.js';
import type { IdlePolicy } from './policy.js';
import { disown } from './restore.js';

const REASONS = { suspended: 'Suspended', woken: 'Woken', released: 'SuspensionUndone' } as const;

export type Transition = keyof typeof REASONS;

export interface Change {
  readonly ref: ObjectRef;
  readonly policy: IdlePolicy;
  /** As the change has left it. */
  readonly object: Manifest;
  readonly cause: string;
  readonly callId?: string | undefined;
}

/** Finishes each change that this replica has made, and tells of it: in the log, in an Event, and in counts for metrics. */
export class Transitions {
  readonly counts = { suspended: 0, woken: 0, released: 0 };
  readonly failures = { suspended: 0, woken: 0, released: 0 };

  constructor(
    private readonly writer: ObjectWriter,
    private readonly log: Logger,
  ) {}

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
