import { NotRunning, Outage, Refusal } from '../../contract/refusal.js';
import type { Instance } from '../../core/call/instance.js';
import type { ObjectRequest } from '../../core/call/object-request.js';
import type { Endpoint } from '../../core/confinement/endpoints.js';
import type { Allowed } from '../../core/decision/context.js';
import { clock } from '../../support/clock.js';
import { hasSettled, wakeDeadline } from './state.js';

/** A Pod's `creationTimestamp` is rounded down to this. */
const TIMESTAMP_MS = 1000;

/** The request has passed every check that can be made while the workload is away. */
export class NeedsWake extends NotRunning {
  constructor(
    state: NotRunning['state'],
    message: string,
    readonly instance: Instance,
    readonly request: ObjectRequest,
    /** What a call would be waiting for. */
    readonly obstacle = message,
  ) {
    super(state, message);
  }
}

/** The object looked awake, but it may have been suspended between its read and those of its workload. */
export class MayBeSuspended extends Refusal {
  constructor(
    { code, step, message, details }: Refusal,
    readonly instance: Instance,
  ) {
    super(code, step, message, details);
  }
}

/** Whether the workload's coming up could mend it. */
export function isWorkloadUnready(error: unknown): error is Refusal {
  if (!(error instanceof Refusal) || error instanceof Outage) return false;
  return error.step === 'resolve' || (error.step === 'confine' && error.code === 503);
}

export function wasWokenLately({ idle }: Instance): boolean {
  return idle !== undefined && wakeDeadline(idle, clock.wallTime()) !== undefined;
}

/** Whether the wake that this refusal was about has run out of time. */
export function isOverdue({ state, instance }: NeedsWake): boolean {
  return state === 'waking' && !wasWokenLately(instance);
}

/** The error to throw in place of one that came of resolving a verb. */
export function asNeedsWake(error: unknown, instance: Instance, request: ObjectRequest): unknown {
  if (!isWorkloadUnready(error)) return error;
  if (instance.idle?.suspension === 'suspended') return suspended(instance, request);
  if (wasWokenLately(instance)) return waking(error.message, instance, request);
  return instance.idle && !instance.idle.exemption ? new MayBeSuspended(error, instance) : error;
}

/** The Pods of a workload that has just been suspended are still there, and must not be used. */
export function checkRunning(
  request: ObjectRequest,
  { instance, object }: Allowed,
  endpoints: readonly Endpoint[],
): void {
  const { idle } = instance;
  if (idle?.suspension === 'suspended') throw suspended(instance, request);
  if (!idle?.wokenAt || !wasWokenLately(instance) || hasSettled(object, idle, clock.wallTime())) return;
  const since = idle.wokenAt - TIMESTAMP_MS;
  if (!endpoints.every(({ replica }) => Date.parse(replica?.createdAt ?? '') > since))
    throw waking('its controller has not caught up', instance, request);
}

function suspended(instance: Instance, request: ObjectRequest): NeedsWake {
  const message = 'the workload is suspended, and this call does not wake it';
  return new NeedsWake('suspended', message, instance, request);
}

function waking(cause: string, instance: Instance, request: ObjectRequest): NeedsWake {
  return new NeedsWake('waking', `the workload is waking: ${cause}`, instance, request, cause);
}
