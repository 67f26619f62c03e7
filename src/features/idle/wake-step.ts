import { NotRunning, Refusal } from '../../contract/refusal.js';
import type { Call } from '../../core/call/call.js';
import type { Plan } from '../../core/call/plan.js';
import type { Core } from '../../core/core.js';
import { clock } from '../../support/clock.js';
import { type ActivityMarkers, hasIdle, type IdleInstance } from './activity-markers.js';
import { type KeepAwake, keepsAwake, policyOf } from './keep-awake.js';
import { isWorkloadUnready, MayBeSuspended, NeedsWake } from './needs-wake.js';
import type { Waker } from './waker.js';

/** The pipeline's step for objects with `idle`: a call reaches only a workload that is awake. */
export class WakeStep {
  constructor(
    private readonly core: Pick<Core, 'planner' | 'openCalls'>,
    private readonly markers: ActivityMarkers,
    private readonly waker: Waker,
    private readonly keepAwake: KeepAwake,
  ) {}

  /** Decides, and decides again after each wake, until there is a plan to serve. Undefined if the caller has left. */
  async plan(call: Call, decide: () => Promise<Plan | undefined>): Promise<Plan | undefined> {
    let wait: { until: number; seconds: number } | undefined;
    while (call.isOpen) {
      try {
        const plan = await decide();
        if (!plan || !call.isOpen) break;
        if (!keepsAwake(call, plan) || (await this.renewMarker(call, plan.instance))) return plan;
      } catch (error) {
        if (await this.isStaleRefusal(call, error)) continue;
        if (!(error instanceof NeedsWake && hasIdle(error.instance)) || (wait && clock.now() >= wait.until))
          throw wait && isWorkloadUnready(error) ? notAwake(wait.seconds, error) : error;
        const { wakeMs } = error.instance.idle.policy;
        wait ??= { until: clock.now() + wakeMs, seconds: wakeMs / 1000 };
        if (call.isOpen) await this.wake(call, error, error.instance);
      }
    }
    return undefined;
  }

  /** False if the object has been suspended since the plan was made, whether or not it has been woken again. */
  private async renewMarker(call: Call, instance: IdleInstance): Promise<boolean> {
    if (this.markers.isFresh(instance)) return true;
    this.core.openCalls.enterInstance(call, instance.ref);
    const latest = await this.markers.renew(instance);
    // If no marker can be written, no replica can suspend the object either.
    if (!latest || (latest.suspension !== 'suspended' && latest.wokenAt === instance.idle.wokenAt))
      return true;
    this.core.planner.forget(instance.ref);
    return false;
  }

  /** A refusal needs the marker as a plan does, or a suspension during the decision would lose the call. */
  private async isStaleRefusal(call: Call, error: unknown): Promise<boolean> {
    if (!(error instanceof MayBeSuspended && hasIdle(error.instance))) return false;
    return call.isOpen && policyOf(call) !== 'refuse' && !(await this.renewMarker(call, error.instance));
  }

  private async wake(call: Call, needed: NeedsWake, instance: IdleInstance): Promise<void> {
    call.instance = instance;
    if (policyOf(call) === 'refuse') throw needed;
    const work = (): Promise<void> => this.wakeAndWait(call, needed, instance);
    await (call.trace ? call.trace.during('wake', work) : work());
  }

  private async wakeAndWait(call: Call, needed: NeedsWake, instance: IdleInstance): Promise<void> {
    const { waker } = this;
    this.core.openCalls.enterInstance(call, instance.ref);
    if (needed.state === 'suspended') await waker.wake(instance, `a call of "${instance.verb}"`, call.id);
    this.keepAwake.touch(call);

    const over = new Promise<NeedsWake | undefined>((resolve) => {
      const stopWaiting = waker.wait(needed, resolve);
      const release = (): void => {
        stopWaiting();
        resolve(undefined);
      };
      call.upstream = { release };
      if (!call.isOpen) release();
    });
    if (policyOf(call) === 'start') throw new NotRunning('waking', 'the workload is waking');
    const overdue = await over;
    call.upstream = undefined;
    if (overdue) throw notAwake(instance.idle.policy.wakeMs / 1000, overdue);
  }
}

function notAwake(seconds: number, cause: Refusal): Refusal {
  const obstacle = cause instanceof NeedsWake ? cause.obstacle : cause.message;
  const problem = `the workload did not wake within ${seconds} s (wakeSeconds)`;
  return new Refusal(503, cause.step, `${problem}: ${obstacle}`);
}
