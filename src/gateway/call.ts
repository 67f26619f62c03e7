import type { Address } from '../contract/address.js';
import type { Refusal } from '../contract/refusal.js';
import type { AccessRequest } from '../decision/access-request.js';
import type { Instance, Plan } from '../decision/plan.js';
import { ORDINARY_HEAD_BYTES } from '../http/message.js';
import type { Exchange } from '../http/server.js';
import { HeartbeatFilter } from '../http/websocket/heartbeats.js';
import type { Session } from '../preview/sessions.js';
import { Downstream } from '../relay/downstream.js';
import { clock } from '../support/clock.js';
import type { Entry } from './entry/entry.js';
import type { CallTrace } from './telemetry/tracing.js';

const LOG_VERBS: readonly unknown[] = ['log', 'logs'];

/** How a call is served, as records and metrics name it. `none` is one that ended before it was allowed. */
export type CallType =
  | 'none'
  | 'index'
  | 'status'
  | 'http'
  | 'stream'
  | 'upgrade'
  | 'tunnel'
  | 'exec'
  | 'pods'
  | 'preview'
  | 'discovery'
  | 'frontdoor';

/** A browser's request on a preview's origin. */
export interface Visit {
  readonly origin: string;
  readonly session: Session;
}

export interface CallObserver {
  handle(call: Call): void;
  active(instance: Instance): void;
  /** Only for a call that keeps its workload awake. */
  used(call: Call): void;
  buffered(call: Call, deltaBytes: number): void;
  ended(call: Call): void;
}

/** One request, and what the pipeline's steps have found out about it so far. */
export class Call extends Downstream {
  readonly startedAt = clock.now();
  /** Its caller has asked that it not count as activity. */
  readonly isPassive = this.head.headers.get('sluice-passive')?.toLowerCase() === 'true';
  type: CallType = 'none';
  /** Set by an entry that serves objects. */
  address: Address | undefined;
  workspace: string | undefined;
  visit: Visit | undefined;
  /** It has made a share link. */
  isShareLink = false;
  /** Set once the caller is known. */
  request: AccessRequest | undefined;
  /** Set once the request is allowed. */
  instance: Instance | undefined;
  target: string | undefined;
  /** It can stay open for ever. */
  hasNoDeadline = false;
  /** Its object has `idle`, and it counts as using the workload. */
  keepsAwake = false;
  /** What its caller sends would make it so, even if its start did not. */
  canKeepAwake = false;
  private heartbeats: HeartbeatFilter | undefined;
  /** Its place among the open calls. */
  slot = 0;
  // The keys under which it counts against the limits.
  heldCaller: string | undefined;
  heldInstance: string | undefined;
  heldWorkspace: string | undefined;
  /** It counts under its token, whose user is not known yet. */
  awaitsUser = false;
  /** What it counts for in the budget of buffered bytes. */
  bufferedBytes = 0;
  private headBytes = 0;
  /** It was cut to keep within that budget. */
  isShed = false;
  trace: CallTrace | undefined;
  hasOpenRecord = false;

  constructor(
    exchange: Exchange,
    readonly entry: Entry,
    private readonly observer: CallObserver,
  ) {
    super(exchange);
  }

  /** For code that runs only for a call about an object. */
  get objectAddress(): Address {
    if (!this.address) throw new Error('the entry has given this call no address');
    return this.address;
  }

  /** For code that runs only once a browser is signed in. */
  get previewVisit(): Visit {
    if (!this.visit) throw new Error('this call has no preview session');
    return this.visit;
  }

  get isStream(): boolean {
    if (this.type === 'frontdoor' || this.type === 'pods' || this.type === 'exec') return this.hasNoDeadline;
    return this.type === 'stream' || this.type === 'upgrade' || this.type === 'tunnel';
  }

  /** Whether waiting for it to end by itself is hopeless: it is a stream, and has begun an answer of no stated length. */
  get isEndless(): boolean {
    return this.isOpenEnded && (this.isStream || (this.hasNoDeadline && this.isEventStream));
  }

  /** Whether it is using the workload even while its caller sends nothing. */
  get isBusy(): boolean {
    if (this.type === 'exec' || this.status === 0) return true;
    const isFollowedLog =
      this.type === 'stream' && this.isOpenEnded && LOG_VERBS.includes(this.address?.verb);
    return this.status !== 101 && !this.isEventStream && !isFollowedLog;
  }

  get outcome(): 'completed' | 'refused' | 'cut' | 'abandoned' {
    if (this.failure) return this.cut ? 'cut' : 'refused';
    return this.status === 101 || this.isAnswered ? 'completed' : 'abandoned';
  }

  /** Sends it through the pipeline. A large head then counts among its caller's buffered bytes, until the end. */
  start(): void {
    this.observer.handle(this);
    if (this.head.size <= ORDINARY_HEAD_BYTES || !this.isOpen) return;
    this.headBytes = this.head.size;
    this.onBuffered(this.headBytes);
  }

  /** Notes what the decision found out. */
  adopt({ instance, asked }: Pick<Plan, 'instance' | 'asked'>): void {
    this.instance = instance;
    if (!asked) return;
    this.request = asked;
    this.address = { ...this.objectAddress, component: asked.scope.component, verb: asked.scope.verb };
  }

  /** Sends a call that travels inside this one through the pipeline, from its first step. */
  startInner(exchange: Exchange, entry: Entry): Call {
    const call = new Call(exchange, entry, this.observer);
    this.observer.handle(call);
    return call;
  }

  override noteActivity(): void {
    if (this.instance && !this.isPassive) this.observer.active(this.instance);
  }

  override noteInput(chunk: Buffer): void {
    this.noteActivity();
    if (!this.canKeepAwake) return;
    if (this.isRelayedWebSocket) this.heartbeats ??= new HeartbeatFilter();
    if (this.heartbeats?.hasActivity(chunk) !== false) this.keepAwake();
  }

  override noteOutput(): void {
    if (this.type === 'tunnel') this.noteActivity();
    // What an app pushes to a WebSocket goes on in a tab that nobody looks at.
    if (this.canKeepAwake && !this.isRelayedWebSocket) this.keepAwake();
  }

  override onBuffered(deltaBytes: number): void {
    this.observer.buffered(this, deltaBytes);
  }

  protected override showError(refusal: Refusal): void {
    this.entry.showError(this, refusal);
  }

  protected override record(): void {
    if (this.headBytes > 0) this.onBuffered(-this.headBytes);
    this.observer.ended(this);
  }

  private get isRelayedWebSocket(): boolean {
    return this.type === 'upgrade' && this.status === 101 && this.head.upgrade?.toLowerCase() === 'websocket';
  }

  private keepAwake(): void {
    this.keepsAwake = true;
    this.observer.used(this);
  }
}
