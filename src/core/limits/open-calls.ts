import type { Config } from '../../config/config.js';
import type { Caller } from '../../contract/caller.js';
import type { ObjectRef } from '../../contract/object-ref.js';
import { Refusal } from '../../contract/refusal.js';
import type { Call } from '../call/call.js';
import { Quota } from './quota.js';

/** Every request and stream that is open, held to the limits. */
export class OpenCalls {
  /** Not a Set: the tables that one outgrows would keep ended calls alive until a full collection. */
  private readonly calls: Call[] = [];
  private readonly total: number;
  private readonly callers: Quota;
  private readonly instances: Quota;
  private readonly workspaces: Quota | undefined;

  /** A caller counts under its token until `userKeyOf` can tell whose that is. */
  constructor(
    { limits, kubernetes }: Config,
    private readonly userKeyOf: (caller: Caller) => string | undefined = () => undefined,
  ) {
    this.total = limits.total;
    this.callers = new Quota(limits.perCaller, 'open requests for one caller');
    this.instances = new Quota(limits.perInstance, 'open requests for one instance');
    this.workspaces = kubernetes?.kcp
      ? new Quota(limits.perWorkspace, 'open requests for one workspace')
      : undefined;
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
    const user = this.userKeyOf(caller);
    // Anyone who has a shared credential could otherwise lock its user out.
    const key = user === undefined || call.isSharedCredential ? caller.key : user;
    this.callers.take(key);
    call.heldCaller = key;
    call.awaitsUser = user === undefined;
    call.slot = this.calls.push(call) - 1;
  }

  /** Moves a call that has entered under its token to its user. */
  enterUser(call: Call, caller: Caller): void {
    const key = this.userKeyOf(caller);
    if (key === undefined || key === call.heldCaller) return;
    this.callers.take(key);
    this.callers.giveBack(caller.key);
    // They are counted under the same key.
    const { bufferedBytes } = call;
    call.onBuffered(-bufferedBytes);
    call.heldCaller = key;
    call.onBuffered(bufferedBytes);
  }

  /** Only afterwards, so that no stranger can use up the share of an instance or a workspace. */
  enterInstance(call: Call, { key, workspace }: ObjectRef): void {
    // A call that has waited for its workload is in already.
    if (call.heldInstance !== undefined) return;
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

  private vacate(slot: number): void {
    const last = this.calls.pop() as Call;
    if (last.slot === slot) return;
    last.slot = slot;
    this.calls[slot] = last;
  }
}
