import type { Address } from '../../contract/address.js';
import type { Caller } from '../../contract/caller.js';
import type { Verb } from '../../contract/contract.js';
import type { Refusal } from '../../contract/refusal.js';
import type { HeaderList, RawHeaders } from '../../http/message.js';
import type { Exchange } from '../../http/server.js';
import { clock } from '../../support/clock.js';
import type { Endpoint } from '../confinement/endpoints.js';
import { Downstream, type WorkloadTrace } from '../relay/downstream.js';
import type { Instance } from './instance.js';
import type { ObjectRequest } from './object-request.js';

/** How an entry's calls are treated. */
export interface EntryPolicy {
  readonly headers: HeaderPolicy;
  /** Its calls are the API server's own, and no one's identity is a reason to refuse them. */
  readonly isForApiServer?: boolean;
  showError(call: Call, refusal: Refusal): void;
  /** Shows a refusal that comes once the answer has begun. Default: the answer is only cut. */
  trailersFor?(call: Call, refusal: Refusal): RawHeaders | undefined;
  /** Default: `wait`. */
  whenNotRunning?(call: Call): NotRunningPolicy;
}

/** What a call does about a workload that is not running: waits for it, starts it and is refused, or is only refused. */
export type NotRunningPolicy = 'wait' | 'start' | 'refuse';

/** Which headers cross the gateway, and which it adds. */
export interface HeaderPolicy {
  request(call: Call): RawHeaders;
  /** `upstreamPath` is the path at `endpoint` that the call is confined to. */
  response(call: Call, headers: HeaderList, endpoint: Endpoint, upstreamPath: string): RawHeaders;
}

/** One call's spans. It has an id even if it is not sampled. */
export interface CallTrace extends WorkloadTrace {
  readonly id: string;
  /** Gives the work a span, with a child for each API call that it makes. */
  during<Result>(step: string, work: () => Promise<Result>): Promise<Result>;
  end(call: Call): void;
}

export interface Tracer {
  begin(call: Call): CallTrace;
  /** Sends the spans that are waiting. It never rejects, but a collector can keep it waiting. */
  close(): Promise<void>;
}

export interface CallObserver {
  active(instance: Instance): void;
  input(call: Call, chunk: Buffer): void;
  output(call: Call): void;
  buffered(call: Call, deltaBytes: number): void;
  ended(call: Call): void;
}

/** One request, and what the pipeline's steps have found out about it so far. A feature declares the fields that it adds. */
export class Call<Way extends EntryPolicy = EntryPolicy> extends Downstream {
  readonly startedAt = clock.now();
  /** Its caller has asked that it not count as activity. */
  readonly isPassive = this.head.headers.get('sluice-passive')?.toLowerCase() === 'true';

  // From its entry.
  address: Address | undefined;
  workspace: string | undefined;
  caller: Caller | undefined;
  /** Set if it is about an object. */
  request: ObjectRequest | undefined;
  /** Anyone may hold its credential, so it does not count against its user's limits. */
  isSharedCredential = false;
  /** More fields for its records. */
  notes: Readonly<Record<string, string>> | undefined;

  // From its plan. The type is `none` until there is one.
  type = 'none';
  instance: Instance | undefined;
  verb: Verb | undefined;
  target: string | undefined;
  hasNoDeadline = false;
  isAlwaysRecorded = false;

  // From the limits.
  /** Its place among the open calls. */
  slot = 0;
  /** The keys under which it counts. */
  heldCaller: string | undefined;
  heldInstance: string | undefined;
  heldWorkspace: string | undefined;
  /** It counts under its token, whose user is not known yet. */
  awaitsUser = false;
  /** What it counts for in the budget of buffered bytes, and how much of that is its head. */
  bufferedBytes = 0;
  headBytes = 0;
  /** What was buffered for it before its caller was known. */
  earlyBytes = 0;
  /** It was cut to keep within that budget. */
  isShed = false;

  trace: CallTrace | undefined;
  hasOpenRecord = false;

  constructor(
    exchange: Exchange,
    readonly entry: Way,
    private readonly observer: CallObserver,
  ) {
    super(exchange);
  }

  /** For code that runs only for a call about an object. */
  get objectAddress(): Address {
    if (!this.address) throw new Error('the entry has given this call no address');
    return this.address;
  }

  /** An ordinary request to a verb that takes upgrades has no deadline, but is no stream. */
  get isStream(): boolean {
    return this.hasNoDeadline && this.type !== 'http';
  }

  /** Whether waiting for it to end by itself is hopeless: it is a stream, and has begun an answer of no stated length. */
  get isEndless(): boolean {
    return this.isOpenEnded && (this.isStream || (this.hasNoDeadline && this.isEventStream));
  }

  get outcome(): 'completed' | 'refused' | 'cut' | 'abandoned' {
    if (this.failure) return this.cut ? 'cut' : 'refused';
    return this.status === 101 || this.isAnswered ? 'completed' : 'abandoned';
  }

  override noteActivity(): void {
    if (this.instance && !this.isPassive) this.observer.active(this.instance);
  }

  override noteInput(chunk: Buffer): void {
    this.noteActivity();
    this.observer.input(this, chunk);
  }

  override noteOutput(): void {
    this.observer.output(this);
  }

  override onBuffered(deltaBytes: number): void {
    this.observer.buffered(this, deltaBytes);
  }

  protected override showError(refusal: Refusal): void {
    this.entry.showError(this, refusal);
  }

  protected override trailersFor(refusal: Refusal): RawHeaders | undefined {
    // They would wait behind the bytes that it is cut for.
    return this.isShed ? undefined : this.entry.trailersFor?.(this, refusal);
  }

  protected override record(): void {
    this.observer.ended(this);
  }
}

/** An open call, or what goes on after its call. */
export type Work = Pick<
  Call,
  'caller' | 'request' | 'workspace' | 'instance' | 'startedAt' | 'hasNoDeadline' | 'fail'
>;

/** Work that has outlived its call, as the admin port lists it. */
export interface BackgroundWork extends Work {
  readonly record: {
    readonly user: Promise<string | undefined>;
    readonly fields: { readonly instance: string | undefined };
  };
}
