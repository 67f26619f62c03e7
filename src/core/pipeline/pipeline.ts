import type { Caller } from '../../contract/caller.js';
import { asRefusal } from '../../contract/refusal.js';
import { ORDINARY_HEAD_BYTES } from '../../http/message.js';
import type { Exchange } from '../../http/server.js';
import { clock } from '../../support/clock.js';
import { Call, type CallObserver, type Tracer } from '../call/call.js';
import type { Decide, Entry } from '../call/entry.js';
import type { Instance } from '../call/instance.js';
import type { ObjectRequest } from '../call/object-request.js';
import type { Plan } from '../call/plan.js';
import type { Planner } from '../decision/planner.js';
import type { StreamRechecker } from '../decision/stream-rechecker.js';
import type { BufferBudget } from '../limits/buffer-budget.js';
import type { OpenCalls } from '../limits/open-calls.js';
import type { AccessLog } from '../telemetry/access-log.js';
import type { Metrics } from '../telemetry/metrics.js';
import { checkHead } from './check-head.js';

/** Where a feature takes part in every call. These are on the hot path. */
export interface CallHooks {
  /** Comes before any cached plan. Throws a Refusal, and gives a promise only if it must wait. */
  readonly admit?: (call: Call, caller: Caller) => Promise<void> | undefined;
  /** Whether a cached plan may be served as it is. If not, the call goes through `decide`. */
  readonly mayServe?: (call: Call, plan: Plan) => boolean;
  /** Wraps a decision, and may wait and make it again. Undefined if the caller has left. */
  readonly decide?: (call: Call, next: () => Promise<Plan | undefined>) => Promise<Plan | undefined>;
  readonly onServe?: (call: Call, plan: Plan) => void;
  /** The instance is being used, by a call that is not passive. */
  readonly onActivity?: (instance: Instance) => void;
  /** The caller has sent bytes, which are only lent. */
  readonly onInput?: (call: Call, chunk: Buffer) => void;
  /** The workload has sent bytes, after a switch of protocols. */
  readonly onOutput?: (call: Call) => void;
  readonly onEnd?: (call: Call) => void;
}

export interface PipelineParts {
  readonly openCalls: OpenCalls;
  readonly buffers: BufferBudget;
  readonly planner: Planner;
  readonly rechecker: StreamRechecker;
  readonly metrics: Metrics;
  readonly accessLog: AccessLog;
}

/** The steps that every call takes, whichever way it came in: entry, limits, decision, handler, record. */
export class Pipeline implements CallObserver {
  /** A list for each hook, so that a feature costs nothing at those that it does not have. */
  private readonly hooks: { readonly [Name in keyof CallHooks]-?: NonNullable<CallHooks[Name]>[] } = {
    admit: [],
    mayServe: [],
    decide: [],
    onServe: [],
    onActivity: [],
    onInput: [],
    onOutput: [],
    onEnd: [],
  };

  constructor(
    private readonly parts: PipelineParts,
    private readonly tracer?: Tracer,
  ) {}

  add(added: CallHooks): void {
    for (const name of Object.keys(this.hooks) as (keyof CallHooks)[])
      if (added[name]) (this.hooks[name] as unknown[]).push(added[name]);
  }

  /** For a call that travels inside another. It takes every step, from the first. */
  startInner(exchange: Exchange, entry: Entry): Call {
    const call = new Call(exchange, entry, this);
    this.handle(call);
    return call;
  }

  /** A large head counts among its caller's buffered bytes, until the end. */
  start(call: Call<Entry>): void {
    this.handle(call);
    if (call.head.size <= ORDINARY_HEAD_BYTES || !call.isOpen) return;
    call.headBytes = call.head.size;
    call.onBuffered(call.headBytes);
  }

  /** A warm request goes through here without a promise. */
  private handle(call: Call<Entry>): void {
    const { entry, head } = call;
    const fail = (error: unknown): void => call.fail(asRefusal(error));
    try {
      if (this.tracer) call.trace = this.tracer.begin(call);
      // 1. Entry: what is asked for, and by whom.
      const scope = entry.locate(call);
      checkHead(head);
      const caller = entry.authenticate(call);
      const subject =
        typeof scope === 'function' ? scope : { caller, scope, method: head.method, upgrade: head.upgrade };
      call.caller = caller;
      if (typeof subject !== 'function') call.request = subject;
      // 2. Limits.
      this.parts.openCalls.enter(call, caller);
      if (call.earlyBytes > 0) call.onBuffered(call.earlyBytes);
      if (!call.isOpen) return;
      // 3. Decision.
      const admitted = this.admit(call, caller, 0);
      if (admitted)
        admitted.then(() => (call.isOpen ? this.decide(call, caller, subject) : undefined)).catch(fail);
      else this.decide(call, caller, subject)?.catch(fail);
    } catch (error) {
      fail(error);
    }
  }

  private admit(call: Call, caller: Caller, index: number): Promise<void> | undefined {
    if (index === this.hooks.admit.length) return undefined;
    const waiting = this.hooks.admit[index]?.(call, caller);
    return waiting
      ? waiting.then(() => this.admit(call, caller, index + 1))
      : this.admit(call, caller, index + 1);
  }

  private decide(call: Call, caller: Caller, subject: ObjectRequest | Decide): Promise<void> | void {
    const mayBeCached = typeof subject !== 'function' && !call.awaitsUser;
    const plan = mayBeCached ? this.parts.planner.cached(subject, clock.now()) : undefined;
    if (plan && this.mayServe(call, plan)) return this.serve(call, caller, plan);
    return this.serveWhenDecided(call, caller, subject);
  }

  private mayServe(call: Call, plan: Plan): boolean {
    for (const mayServe of this.hooks.mayServe) if (!mayServe(call, plan)) return false;
    return true;
  }

  private async serveWhenDecided(call: Call, caller: Caller, subject: ObjectRequest | Decide): Promise<void> {
    const { planner, accessLog, openCalls } = this.parts;
    const decide = this.hooks.decide.reduceRight<() => Promise<Plan | undefined>>(
      (next, wrap) => () => wrap(call, next),
      () => (typeof subject === 'function' ? subject(caller) : planner.plan(subject)),
    );
    const plan = await (call.trace ? call.trace.during('decide', decide) : decide());
    // Only for a token that the source has accepted, or each bad one would cost a second API call.
    if (plan && call.awaitsUser) {
      await accessLog.userOf(call);
      if (call.isOpen) openCalls.enterUser(call, caller);
    }
    if (plan && call.isOpen) await this.serve(call, caller, plan);
  }

  /** 4. Handler. */
  private serve(call: Call, caller: Caller, plan: Plan): Promise<void> | void {
    const { openCalls, rechecker, accessLog } = this.parts;
    if (plan.instance) openCalls.enterInstance(call, plan.instance.ref);
    adopt(call, plan);
    for (const onServe of this.hooks.onServe) onServe(call, plan);
    if (call.hasNoDeadline && call.request) rechecker.add(call, call.request);
    accessLog.prepare(call);
    return plan.serve(call, caller);
  }

  /** For a stream that turns out to need more than its first plan allowed. Rechecks then ask for that too. */
  replan(call: Call, plan: Plan): void {
    const { rechecker } = this.parts;
    if (call.request) rechecker.remove(call, call.request);
    adopt(call, plan);
    if (call.request) rechecker.add(call, call.request);
  }

  /** 5. Record. Every ending passes through here, once. */
  ended(call: Call): void {
    const { openCalls, rechecker, metrics, accessLog } = this.parts;
    const durationMs = clock.now() - call.startedAt;
    if (call.headBytes > 0) call.onBuffered(-call.headBytes);
    openCalls.leave(call);
    for (const onEnd of this.hooks.onEnd) onEnd(call);
    if (call.hasNoDeadline && call.request) rechecker.remove(call, call.request);
    metrics.count(call, durationMs);
    accessLog.write(call, durationMs);
    call.trace?.end(call);
  }

  buffered(call: Call, deltaBytes: number): void {
    this.parts.buffers.charge(call, deltaBytes);
  }

  active(instance: Instance): void {
    for (const onActivity of this.hooks.onActivity) onActivity(instance);
  }

  input(call: Call, chunk: Buffer): void {
    for (const onInput of this.hooks.onInput) onInput(call, chunk);
  }

  output(call: Call): void {
    for (const onOutput of this.hooks.onOutput) onOutput(call);
  }
}

/** Notes what the decision has found out. */
function adopt(call: Call, plan: Plan): void {
  call.type = plan.type;
  call.instance = plan.instance;
  call.verb = plan.verb;
  call.target = plan.target ?? plan.route?.target;
  call.hasNoDeadline = plan.hasNoDeadline === true;
  call.isAlwaysRecorded = plan.isAlwaysRecorded === true;
  if (!plan.resolvedRequest) return;
  const { component, verb } = plan.resolvedRequest.scope;
  call.request = plan.resolvedRequest;
  call.address = { ...call.objectAddress, component, verb };
}
