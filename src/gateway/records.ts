import type { Logger } from 'pino';
import type { Config } from '../config/load.js';
import { isRead } from '../contract/permission.js';
import type { Admission } from './admission.js';
import type { Call } from './call.js';
import type { UserNames } from './user-names.js';

/** Access records. They hold no token, tail, query or body. */
export class Records {
  private readonly pending = new Set<Promise<void>>();

  constructor(
    private readonly config: Config,
    private readonly log: Logger,
    private readonly admission: Admission,
    private readonly userNames: UserNames,
  ) {}

  /** For a stream, whose token may be worthless by the time that it is recorded. */
  prepare(call: Call): void {
    void this.userOf(call);
  }

  write(call: Call, durationMs: number): void {
    const { address, failure, request } = call;
    const plainRead = !failure && !call.isStream && isRead(request.method ?? '', undefined);
    if (plainRead && !this.config.records.reads) return;

    const record = {
      id: call.id,
      workspace: call.workspace ?? address?.workspace,
      resource: address?.resource,
      namespace: address?.namespace,
      instance: address?.name,
      uid: call.instance?.uid,
      component: address?.component,
      verb: address?.verb,
      method: request.method,
      type: call.type,
      target: call.target,
      status: call.status,
      outcome: call.outcome,
      step: failure?.step,
      error: failure?.message,
      detail: failure?.particulars.detail,
      bytesIn: call.bytesIn,
      bytesOut: call.bytesOut,
      durationMs: Math.round(durationMs * 10) / 10,
      config: this.config.hash,
    };
    const level = failure && failure.code >= 500 ? 'warn' : 'info';
    const written = this.userOf(call).then((user) => {
      this.pending.delete(written);
      this.log[level]({ user, ...record }, 'access');
    });
    this.pending.add(written);
  }

  /** Resolves when no record is waiting for its user's name. */
  settled(): Promise<unknown> {
    return Promise.all(this.pending);
  }

  /** Only for a caller whom the source has accepted, or each bad token would cost a second API call. */
  private async userOf({ caller, workspace }: Call): Promise<string | undefined> {
    if (!caller) return undefined;
    return this.admission.isKnown(caller)
      ? this.userNames.of(caller, workspace)
      : this.userNames.remembered(caller);
  }
}
