import type { Call, CallTrace } from '../call/call.js';

export interface Tracer {
  begin(call: Call): CallTrace;
  /** Sends the spans that are waiting. It never rejects, but a collector can keep it waiting. */
  close(): Promise<void>;
}
