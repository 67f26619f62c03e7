import type { Limits } from '../../config/schema.js';
import type { Caller } from '../../contract/caller.js';
import type { ObjectRef } from '../../contract/object-ref.js';
import type { Identities } from '../../core/auth/identities.js';
import { Quota } from '../../core/limits/quota.js';

/** A session can last for hours, so some of `limits.execs` is kept for bounded commands. */
const SHARE_OF_SESSIONS = 0.75;

/** How many exec calls may be under way. */
export class ExecLimits {
  private readonly execs: Quota;
  private readonly callerExecs: Quota;
  private readonly sessions: Quota;
  private readonly instanceSessions: Quota;

  constructor(
    limits: Limits,
    private readonly identities: Pick<Identities, 'limitKeyOf'>,
  ) {
    this.execs = new Quota(limits.execs, 'exec calls at once', 503);
    this.callerExecs = new Quota(limits.execsPerCaller, 'exec calls at once for one caller');
    this.sessions = new Quota(Math.ceil(limits.execs * SHARE_OF_SESSIONS), 'exec sessions at once', 503);
    this.instanceSessions = new Quota(limits.execsPerCaller, 'exec sessions at once for one instance');
  }

  /** A call counts until the gateway is done with the agent, which may be after its caller has left. */
  asExec(caller: Caller, serve: () => Promise<void>): Promise<void> {
    const key = this.identities.limitKeyOf(caller) ?? caller.key;
    return this.callerExecs.during(key, () => this.execs.during('', serve));
  }

  /** An instance has no more than one caller may, or a tenant with a few users could hold them all. */
  asSession(caller: Caller, { key }: ObjectRef, serve: () => Promise<void>): Promise<void> {
    return this.asExec(caller, () =>
      this.instanceSessions.during(key, () => this.sessions.during('', serve)),
    );
  }
}
