import { NotRunning } from '../contract/not-running.js';
import { Refusal } from '../contract/refusal.js';
import type { AccessRequest } from '../decision/access-request.js';
import { isNotYet, MayBeSuspended, NeedsWake } from '../decision/needs-wake.js';
import type { Plan } from '../decision/plan.js';
import type { Planner } from '../decision/planner.js';
import type { Idle } from '../idle/idle.js';
import { hasIdle, type IdleInstance } from '../idle/leases.js';
import { clock } from '../support/clock.js';
import type { Call } from './call.js';
import type { WakePolicy } from './entry/entry.js';
import type { OpenCalls } from './limits/open-calls.js';

/** Under an eighth of the shortest `afterSeconds`, so that a long call renews its lease in time. */
const BUSY_CHECK_MS = 200;

/** The pipeline's step for objects with `idle`: a call reaches only a workload that is awake, and keeps it so. */
export class WakeStep {
  private busyCheck: NodeJS.Timeout | undefined;

  constructor(
    private readonly idle: Idle,
    private readonly planner: Planner,
    private readonly openCalls: OpenCalls,
  ) {}

  /** Whether the plan may be served as it is. */
  admits(call: Call, plan: Plan): boolean {
    return !keepsAwake(call, plan) || this.idle.leases.holds(plan.instance);
  }

  /** Decides, and decides again after each wake, until there is a plan to serve. Undefined if the caller has left. */
  async plan(call: Call, request: AccessRequest): Promise<Plan | undefined> {
    let wait: { until: number; seconds: number } | undefined;
    while (call.isOpen) {
      try {
        const plan = await this.planner.plan(request);
        if (!call.isOpen) break;
        if (!keepsAwake(call, plan) || (await this.takeLease(call, plan.instance))) return plan;
      } catch (error) {
        if (await this.restsOnOldView(call, error)) continue;
        if (!(error instanceof NeedsWake && hasIdle(error.instance)) || (wait && clock.now() >= wait.until))
          throw wait && isNotYet(error) ? notAwake(wait.seconds, error) : error;
        const { wakeMs } = error.instance.idle.policy;
        wait ??= { until: clock.now() + wakeMs, seconds: wakeMs / 1000 };
        if (call.isOpen) await this.wake(call, error, error.instance);
      }
    }
    return undefined;
  }

  /** For a call that is about to be served. */
  begin(call: Call, plan: Pick<Plan, 'instance'>): void {
    call.keepsAwake = keepsAwake(call, plan);
    call.canKeepAwake = usesIdleWorkload(plan) && !call.isPassive;
    this.touch(call);
  }

  touch({ keepsAwake, instance, type }: Call): void {
    if (!keepsAwake || !hasIdle(instance)) return;
    this.idle.leases.touch(instance, type);
    this.busyCheck ??= clock
      .setInterval(() => {
        for (const call of this.openCalls.all()) if (call.keepsAwake && call.isBusy) this.touch(call);
      }, BUSY_CHECK_MS)
      .unref();
  }

  close(): void {
    clock.clear(this.busyCheck);
  }

  /** False if the object has been suspended since the plan was made, whether or not it has been woken again. */
  private async takeLease(call: Call, instance: IdleInstance): Promise<boolean> {
    const { leases } = this.idle;
    if (leases.holds(instance)) return true;
    this.openCalls.enterInstance(call, instance.ref);
    const latest = await leases.renew(instance);
    // If no marker can be written, no replica can suspend the object either.
    if (!latest || (latest.suspension !== 'suspended' && latest.wokenAt === instance.idle.wokenAt))
      return true;
    this.planner.forget(instance.ref);
    return false;
  }

  /** A refusal needs the lease as a plan does, or a suspension during the decision would lose the call. */
  private async restsOnOldView(call: Call, error: unknown): Promise<boolean> {
    if (!(error instanceof MayBeSuspended && hasIdle(error.instance))) return false;
    return call.isOpen && wakePolicyOf(call) !== 'never' && !(await this.takeLease(call, error.instance));
  }

  private async wake(call: Call, needed: NeedsWake, instance: IdleInstance): Promise<void> {
    const policy = wakePolicyOf(call);
    call.instance = instance;
    if (policy === 'never') throw needed;
    const work = (): Promise<void> => this.wakeAndWait(call, needed, instance, policy);
    await (call.trace ? call.trace.during('wake', work) : work());
  }

  private async wakeAndWait(
    call: Call,
    needed: NeedsWake,
    instance: IdleInstance,
    policy: WakePolicy,
  ): Promise<void> {
    const { waker } = this.idle;
    this.openCalls.enterInstance(call, instance.ref);
    if (needed.state === 'suspended') await waker.wake(instance, `a call of "${instance.verb}"`, call.id);
    call.keepsAwake = true;
    this.touch(call);

    const over = new Promise<NeedsWake | undefined>((resolve) => {
      const stopWaiting = waker.wait(needed, resolve);
      const release = (): void => {
        stopWaiting();
        resolve(undefined);
      };
      call.upstream = { release };
      if (!call.isOpen) release();
    });
    if (policy === 'start') throw new NotRunning('waking', 'the workload is waking');
    const overdue = await over;
    call.upstream = undefined;
    if (overdue) throw notAwake(instance.idle.policy.wakeMs / 1000, overdue);
  }
}

function keepsAwake(call: Call, plan: Pick<Plan, 'instance'>): plan is { readonly instance: IdleInstance } {
  return usesIdleWorkload(plan) && wakePolicyOf(call) !== 'never';
}

function usesIdleWorkload(plan: Pick<Plan, 'instance'>): boolean {
  return hasIdle(plan.instance) && 'route' in plan;
}

function wakePolicyOf(call: Call): WakePolicy {
  return call.isPassive ? 'never' : (call.entry.wakePolicy?.(call) ?? 'wait');
}

function notAwake(seconds: number, cause: Refusal): Refusal {
  const obstacle = cause instanceof NeedsWake ? cause.obstacle : cause.message;
  return new Refusal(
    503,
    cause.step,
    `the workload did not wake within ${seconds} s (wakeSeconds): ${obstacle}`,
  );
}
