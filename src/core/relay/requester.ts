import type { RawHeaders } from '../../http/message.js';
import type { Meter } from '../../support/meter.js';

export interface WorkloadTrace {
  /** Starts the workload's span, once. Gives the headers with a `traceparent` that names it. */
  toWorkload(headers: RawHeaders): RawHeaders;
}

/** The call on whose behalf a workload is asked. */
export interface Requester extends Meter {
  /** Absent while traces are off. */
  readonly trace?: WorkloadTrace | undefined;
}
