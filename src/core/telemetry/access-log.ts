import type { Logger } from 'pino';
import type { Config } from '../../config/config.js';
import { isRead } from '../../contract/permission.js';
import { scopeOf } from '../../contract/token-scope.js';
import { clock } from '../../support/clock.js';
import type { Identities } from '../auth/identities.js';
import type { Call } from '../call/call.js';
import type { OpenCalls } from '../limits/open-calls.js';

/** A stream that lasts longer is also recorded while it is open. */
const OPEN_AFTER_MS = 1000;
const SWEEP_MS = 250;

/** Access records. They hold no token, tail, query or body. */
export class AccessLog {
  private readonly pending = new Set<Promise<void>>();
  private readonly timer = clock.setInterval(() => this.sweep(), SWEEP_MS).unref();

  constructor(
    private readonly config: Config,
    private readonly log: Logger,
    private readonly identities: Identities,
    private readonly openCalls: OpenCalls,
  ) {}

  /** Finds the user of a stream or a write now: the token may be worthless by the time that it is recorded. */
  prepare(call: Call): void {
    if (call.isStream || !isRead(call.head.method, call.head.upgrade)) void this.userOf(call);
  }

  write(call: Call, durationMs: number): void {
    const { failure, head } = call;
    // It may have passed the mark since the last sweep.
    this.noteOpen(call, durationMs);
    const plainRead =
      !failure && !call.isStream && !call.isAlwaysRecorded && isRead(head.method, head.upgrade);
    if (plainRead && !call.hasOpenRecord && !this.config.records.reads) return;

    // A spread would make a hidden class for each record.
    const record = Object.assign(describeCall(call), {
      outcome: call.outcome,
      step: failure?.step,
      error: failure?.message,
      detail: failure?.details.detail,
      traceId: call.trace?.id,
      durationMs: roundMs(durationMs),
    });
    this.add('access', this.userOf(call), record, failure && failure.code >= 500 ? 'warn' : 'info');
  }

  /** Writes a record once its user's name is known. */
  add(
    message: string,
    name: Promise<string | undefined>,
    record: object,
    level: 'info' | 'warn' = 'info',
  ): void {
    const written = name.then((user) => {
      this.pending.delete(written);
      this.log[level]({ user, ...record, config: this.config.hash }, message);
    });
    this.pending.add(written);
  }

  /** Resolves when no record is waiting for its user's name. */
  settled(): Promise<unknown> {
    return Promise.all(this.pending);
  }

  /** Only for a caller whom the source has accepted, or each bad token would cost a second API call. */
  async userOf({ caller, workspace }: Call): Promise<string | undefined> {
    const { identities } = this;
    if (!caller) return undefined;
    return identities.isAccepted(caller)
      ? identities.nameOf(caller, workspace)
      : identities.rememberedName(caller);
  }

  close(): void {
    clock.clear(this.timer);
  }

  private sweep(): void {
    const now = clock.now();
    for (const call of this.openCalls.all()) this.noteOpen(call, now - call.startedAt);
  }

  private noteOpen(call: Call, durationMs: number): void {
    if (durationMs <= OPEN_AFTER_MS || call.hasOpenRecord) return;
    // `kubectl exec` on a bounded command has a deadline, but is a session all the same.
    if (!call.isStream && !call.isEndless && call.status !== 101) return;
    call.hasOpenRecord = true;
    this.add('open', this.userOf(call), { ...describeCall(call), durationMs: roundMs(durationMs) });
  }
}

type Subject = Record<
  'id' | 'workspace' | 'resource' | 'namespace' | 'instance' | 'uid' | 'component' | 'tokenId',
  string | undefined
>;

/** The fields that every kind of record has. */
export function subjectOf({ id, workspace, address, instance, caller }: Call): Subject {
  return {
    id,
    workspace: workspace ?? address?.workspace,
    resource: address?.resource,
    namespace: address?.namespace,
    instance: address?.name || undefined,
    uid: instance?.uid,
    component: address?.component,
    tokenId: caller && scopeOf(caller)?.id,
  };
}

/** What is known of a call before it ends. */
export function describeCall(call: Call): Subject & Record<string, unknown> {
  return Object.assign(subjectOf(call), call.notes, {
    verb: call.address?.verb,
    method: call.head.method,
    type: call.type,
    target: call.target,
    status: call.status,
    bytesIn: call.bytesIn,
    bytesOut: call.bytesOut,
  });
}

export function roundMs(ms: number): number {
  return Math.round(ms * 10) / 10;
}
