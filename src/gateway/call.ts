import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Address } from '../contract/address.js';
import type { Caller } from '../contract/caller.js';
import type { Subject } from '../contract/subject.js';
import { Exchange } from '../relay/exchange.js';
import type { Upgrade } from '../relay/upgrade.js';
import type { Instance, Plan } from './plan.js';

export interface CallObserver {
  readonly patienceMs: number;
  active(instance: Instance): void;
  ended(call: Call): void;
}

/** An exchange, and what the gateway's steps have found out about it so far. */
export class Call extends Exchange {
  readonly startedAt = performance.now();
  address: Address | undefined;
  subject: Subject | undefined;
  caller: Caller | undefined;
  /** Set once the request is allowed. */
  plan: Plan | undefined;

  constructor(
    request: IncomingMessage,
    response: ServerResponse,
    upgrade: Upgrade | undefined,
    private readonly observer: CallObserver,
  ) {
    super(request, response, upgrade);
  }

  override get patienceMs(): number {
    return this.observer.patienceMs;
  }

  override noteActivity(): void {
    const passive = this.request.headers['sluice-passive'];
    if (this.plan && (passive === undefined || String(passive).toLowerCase() !== 'true')) {
      this.observer.active(this.plan.instance);
    }
  }

  protected override record(): void {
    this.observer.ended(this);
  }
}
