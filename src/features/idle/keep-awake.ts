import type { Call, NotRunningPolicy } from '../../core/call/call.js';
import type { Plan } from '../../core/call/plan.js';
import type { OpenCalls } from '../../core/limits/open-calls.js';
import { HeartbeatFilter } from '../../http/websocket/heartbeats.js';
import { clock } from '../../support/clock.js';
import { type ActivityMarkers, hasIdle, type IdleInstance } from './activity-markers.js';

/** Under an eighth of the shortest `afterSeconds`, so that a long call renews its marker in time. */
const BUSY_CHECK_MS = 200;

declare module '../../core/call/call.js' {
  interface Call {
    /** Its object has `idle`, and it counts as using the workload. */
    keepsAwake?: boolean;
    /** What its caller sends would make it so, even if its start did not. */
    canKeepAwake?: boolean;
    heartbeats?: HeartbeatFilter;
  }
}

/** Decides which calls, and which of their bytes, count as using a workload. */
export class KeepAwake {
  private busyCheck: NodeJS.Timeout | undefined;

  constructor(
    private readonly markers: ActivityMarkers,
    private readonly openCalls: OpenCalls,
  ) {}

  /** For a call that is about to be served. */
  begin(call: Call, plan: Plan): void {
    if (call.keepsAwake) call.keepsAwake = false;
    if (!usesIdleWorkload(plan)) return;
    call.canKeepAwake = !call.isPassive;
    if (keepsAwake(call, plan)) this.touch(call);
  }

  noteInput(call: Call, chunk: Buffer): void {
    if (!call.canKeepAwake) return;
    if (isRelayedWebSocket(call)) call.heartbeats ??= new HeartbeatFilter();
    if (call.heartbeats?.hasActivity(chunk) !== false) this.touch(call);
  }

  noteOutput(call: Call): void {
    // What an app pushes to a WebSocket goes on in a tab that nobody looks at.
    if (call.canKeepAwake && !isRelayedWebSocket(call)) this.touch(call);
  }

  touchIfBusy(call: Call): void {
    if (call.keepsAwake && isBusy(call)) this.touch(call);
  }

  touch(call: Call): void {
    if (!hasIdle(call.instance)) return;
    call.keepsAwake = true;
    this.markers.touch(call.instance, call.type);
    this.busyCheck ??= clock.setInterval(this.touchAllBusy, BUSY_CHECK_MS).unref();
  }

  close(): void {
    clock.clear(this.busyCheck);
  }

  private readonly touchAllBusy = (): void => {
    for (const call of this.openCalls.all()) this.touchIfBusy(call);
  };
}

export function keepsAwake(call: Call, plan: Plan): plan is Plan & { readonly instance: IdleInstance } {
  return usesIdleWorkload(plan) && policyOf(call) !== 'refuse';
}

export function policyOf(call: Call): NotRunningPolicy {
  return call.isPassive ? 'refuse' : (call.entry.whenNotRunning?.(call) ?? 'wait');
}

function usesIdleWorkload({ instance, route }: Plan): boolean {
  return hasIdle(instance) && route !== undefined;
}

/** Whether it is using the workload even while its caller sends nothing. */
function isBusy({ type, verb, status, isOpenEnded, isEventStream }: Call): boolean {
  if (verb?.type === 'exec' || status === 0) return true;
  const isFollowedLog = type === 'stream' && isOpenEnded && verb?.type === 'http' && verb.isLog;
  return status !== 101 && !isEventStream && !isFollowedLog;
}

function isRelayedWebSocket({ type, status, head }: Call): boolean {
  return type === 'upgrade' && status === 101 && head.upgrade?.toLowerCase() === 'websocket';
}
