import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Address } from '../contract/address.js';
import type { Caller } from '../contract/caller.js';
import { Exchange } from '../relay/exchange.js';
import type { Upgrade } from '../relay/upgrade.js';
import type { Instance, Question } from './plan.js';

/** How a call is served. `none` is one that ended before it was allowed. */
export type CallType =
  'none' | 'index' | 'status' | 'http' | 'stream' | 'upgrade' | 'tunnel' | 'exec' | 'discovery' | 'frontdoor';

export interface CallObserver {
  readonly patienceMs: number;
  active(instance: Instance): void;
  ended(call: Call): void;
}

/** An exchange, and what the gateway's steps have found out about it so far. */
export class Call extends Exchange {
  readonly startedAt = performance.now();
  type: CallType = 'none';
  address: Address | undefined;
  workspace: string | undefined;
  caller: Caller | undefined;
  question: Question | undefined;
  /** Set once the request is allowed. */
  instance: Instance | undefined;
  target: string | undefined;
  /** It can stay open for ever. */
  hasNoDeadline = false;
  /** Its place among the open calls. */
  slot = 0;
  // The keys under which it counts against the limits.
  heldCaller: string | undefined;
  heldInstance: string | undefined;
  heldWorkspace: string | undefined;

  constructor(
    request: IncomingMessage,
    response: ServerResponse,
    upgrade: Upgrade | undefined,
    private readonly observer: CallObserver,
  ) {
    super(request, response, upgrade);
  }

  get isStream(): boolean {
    if (this.type === 'frontdoor') return this.hasNoDeadline;
    return this.type === 'stream' || this.type === 'upgrade' || this.type === 'tunnel';
  }

  /** Whether waiting for it to end by itself is hopeless: it has no deadline, and has begun an answer of no stated length. */
  get isEndless(): boolean {
    return this.hasNoDeadline && this.status !== 0 && this.statedLength === undefined;
  }

  get outcome(): 'completed' | 'refused' | 'cut' | 'abandoned' {
    if (this.failure) return this.cut ? 'cut' : 'refused';
    return this.status === 101 || this.response.writableEnded ? 'completed' : 'abandoned';
  }

  override get patienceMs(): number {
    return this.observer.patienceMs;
  }

  override noteActivity(): void {
    const passive = this.request.headers['sluice-passive'];
    if (this.instance && (passive === undefined || String(passive).toLowerCase() !== 'true')) {
      this.observer.active(this.instance);
    }
  }

  protected override record(): void {
    this.observer.ended(this);
  }
}
