import { type Dated, DOUBT_MS } from './cache.js';

/** The lookups behind one decision. What is derived from them is only as fresh as the oldest. */
export class Reading {
  private readonly startedAt = performance.now();
  private readonly inputs: Dated<unknown>[] = [];
  /** The inputs that describe the workload, which a failed connect or a 401 calls into question. */
  private readonly doubtable: Dated<unknown>[] = [];
  private result: Dated<unknown> | undefined;

  /** With `refresh`, inputs that are due are loaded again, though they have not expired yet. */
  constructor(readonly refresh: boolean) {}

  use<Value>(input: Dated<Value>, doubtable: boolean): Value {
    this.inputs.push(input);
    if (doubtable) this.doubtable.push(input);
    return input.value;
  }

  /** Dates the decision by its inputs, and lets go of those that nothing will doubt. */
  conclude<Value>(value: Value): Dated<Value> {
    const result = { value, loadedAt: this.startedAt, refreshAt: Infinity, expiresAt: Infinity };
    for (const input of this.inputs.splice(0)) {
      result.refreshAt = Math.min(result.refreshAt, input.refreshAt);
      result.expiresAt = Math.min(result.expiresAt, input.expiresAt);
    }
    this.result = result;
    return result;
  }

  /** Expires the workload's inputs and the decision, but none before it is a second old. */
  doubt(): void {
    for (const input of this.doubtable) {
      input.expiresAt = Math.min(input.expiresAt, input.loadedAt + DOUBT_MS);
      if (this.result) this.result.expiresAt = Math.min(this.result.expiresAt, input.expiresAt);
    }
  }
}
