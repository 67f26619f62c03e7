import type { Config } from '../config/load.js';
import type { Caller } from '../contract/caller.js';
import { Refusal } from '../contract/refusal.js';
import type { Subject } from '../contract/subject.js';
import type { Call } from './call.js';
import { Quota } from './quota.js';

/** Every request and stream that is open, held to the limits. */
export class OpenCalls {
  /** Not a Set: the tables that one outgrows would keep ended calls alive until a full collection. */
  private readonly calls: Call[] = [];
  private readonly total: number;
  private readonly callers: Quota;
  private readonly instances: Quota;
  private readonly workspaces: Quota | undefined;
  private readonly execs: Quota;
  private readonly callerExecs: Quota;

  constructor({ limits, kubernetes }: Config) {
    this.total = limits.total;
    this.callers = new Quota(limits.perCaller, 'open requests for one caller');
    this.instances = new Quota(limits.perInstance, 'open requests for one instance');
    this.workspaces = kubernetes?.kcp
      ? new Quota(limits.perWorkspace, 'open requests for one workspace')
      : undefined;
    this.execs = new Quota(limits.execs, 'exec calls at once', 503);
    this.callerExecs = new Quota(limits.execsPerCaller, 'exec calls at once for one caller');
  }

  get count(): number {
    return this.calls.length;
  }

  all(): Call[] {
    return [...this.calls];
  }

  /** Before the caller is authorized, since waiting for that takes room too. */
  enter(call: Call, caller: Caller): void {
    if (this.calls.length >= this.total) {
      throw new Refusal(503, 'limit', `the gateway's limit of ${this.total} open requests is reached`);
    }
    this.callers.take(caller.key);
    call.heldCaller = caller.key;
    call.slot = this.calls.push(call) - 1;
  }

  /** Only afterwards, so that no stranger can use up the share of an instance or a workspace. */
  enterInstance(call: Call, { key, workspace }: Subject): void {
    this.instances.take(key);
    call.heldInstance = key;
    if (!this.workspaces) return;
    this.workspaces.take(workspace);
    call.heldWorkspace = workspace;
  }

  leave(call: Call): void {
    if (this.calls[call.slot] === call) this.vacate(call.slot);
    if (call.heldCaller !== undefined) this.callers.giveBack(call.heldCaller);
    if (call.heldInstance !== undefined) this.instances.giveBack(call.heldInstance);
    if (call.heldWorkspace !== undefined) this.workspaces?.giveBack(call.heldWorkspace);
  }

  /** An exec call counts until the gateway is done with the agent, which may be after its caller has left. */
  async asExec(caller: Caller, serve: () => Promise<void>): Promise<void> {
    this.callerExecs.take(caller.key);
    try {
      this.execs.take('');
      await serve().finally(() => this.execs.giveBack(''));
    } finally {
      this.callerExecs.giveBack(caller.key);
    }
  }

  private vacate(slot: number): void {
    const last = this.calls.pop() as Call;
    if (last.slot === slot) return;
    last.slot = slot;
    this.calls[slot] = last;
  }
}
