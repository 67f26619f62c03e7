import { asRefusal } from '../contract/refusal.js';
import type { AccessRequest } from '../decision/access-request.js';
import type { Instance, Plan } from '../decision/plan.js';
import { clock } from '../support/clock.js';
import type { Call, CallObserver } from './call.js';
import { checkHead } from './check-head.js';
import type { Parts } from './parts.js';
import type { Tracer } from './telemetry/tracing.js';

/** The steps that every call takes, whichever way it came in: entry, limits, decision, verb, record. */
export class Pipeline implements CallObserver {
  constructor(
    private readonly parts: Parts,
    private readonly tracer?: Tracer,
  ) {}

  /** A warm request goes through here without a promise. */
  handle(call: Call): void {
    const { entry, head } = call;
    const { openCalls, blocks } = this.parts;
    const fail = (error: unknown): void => call.fail(asRefusal(error));
    try {
      if (this.tracer) call.trace = this.tracer.begin(call);
      // 1. Entry: what is asked for, and by whom.
      const scope = entry.locate(call);
      checkHead(head);
      const request = { caller: entry.authenticate(call), scope, method: head.method, upgrade: head.upgrade };
      call.request = request;
      // 2. Limits.
      openCalls.enter(call, request.caller);
      // 3. Decision. The block list comes first, so that no cached plan gets past it.
      const admitted = blocks.callers?.admit(request, call.workspace);
      if (admitted) admitted.then(() => (call.isOpen ? this.decide(call, request) : undefined)).catch(fail);
      else this.decide(call, request)?.catch(fail);
    } catch (error) {
      fail(error);
    }
  }

  /** It includes waking a workload that is suspended. */
  private decide(call: Call, request: AccessRequest): Promise<void> | void {
    const { planner, wakeStep } = this.parts;
    const plan = call.awaitsUser ? undefined : planner.cached(request, clock.now());
    if (plan && wakeStep?.admits(call, plan) !== false) return this.serve(call, request, plan);
    return this.serveWhenDecided(call, request);
  }

  private async serveWhenDecided(call: Call, request: AccessRequest): Promise<void> {
    const { planner, wakeStep } = this.parts;
    const decide = () => (wakeStep ? wakeStep.plan(call, request) : planner.plan(request));
    const plan = await (call.trace ? call.trace.during('decide', decide) : decide());
    if (plan && call.awaitsUser) await this.countAsUser(call, request);
    if (plan && call.isOpen) await this.serve(call, request, plan);
  }

  /** Only for a token that the source has accepted, or each bad one would cost a second API call. */
  private async countAsUser(call: Call, { caller }: AccessRequest): Promise<void> {
    const { accessLog, openCalls } = this.parts;
    await accessLog.userOf(call);
    if (call.isOpen) openCalls.enterUser(call, caller);
  }

  /** 4. Verb. */
  private serve<Type extends Plan['type']>(
    call: Call,
    request: AccessRequest,
    plan: Plan<Type>,
  ): Promise<void> | void {
    const { openCalls, handlers, rechecker, accessLog, wakeStep } = this.parts;
    const handler = handlers[plan.type];
    if (plan.instance) openCalls.enterInstance(call, plan.instance.ref);
    call.adopt(plan);
    handler.classify(call, plan);
    wakeStep?.begin(call, plan);
    if (call.hasNoDeadline) rechecker.add(call, plan.asked ?? request);
    accessLog.prepare(call);
    return handler.serve(call, plan, request);
  }

  /** 5. Record. Every ending passes through here, once. */
  ended(call: Call): void {
    const { openCalls, rechecker, metrics, accessLog } = this.parts;
    const durationMs = clock.now() - call.startedAt;
    openCalls.leave(call);
    if (call.keepsAwake && call.isBusy) this.used(call);
    if (call.hasNoDeadline && call.request) rechecker.remove(call, call.request);
    metrics.count(call, durationMs);
    accessLog.write(call, durationMs);
    call.trace?.end(call);
  }

  buffered(call: Call, deltaBytes: number): void {
    this.parts.buffers.charge(call, deltaBytes);
  }

  used(call: Call): void {
    this.parts.wakeStep?.touch(call);
  }

  active(instance: Instance): void {
    this.parts.activity.touch(instance);
  }
}
