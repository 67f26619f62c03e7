import type { Meter } from '../../support/meter.js';

/** Memory that a connection holds for all its calls. It counts for the oldest of them, and then for the next. */
export class SharedMeter<Payer extends Meter> implements Meter {
  readonly payers = new Set<Payer>();
  private payer: Payer | undefined;

  constructor(public bytes: number) {}

  onBuffered(deltaBytes: number): void {
    this.bytes += deltaBytes;
    this.payer?.onBuffered(deltaBytes);
  }

  add(payer: Payer): void {
    this.payers.add(payer);
    if (!this.payer) this.passOn();
  }

  /** False if it was not one. */
  delete(payer: Payer): boolean {
    if (!this.payers.delete(payer)) return false;
    if (payer !== this.payer) return true;
    payer.onBuffered(-this.bytes);
    this.passOn();
    return true;
  }

  private passOn(): void {
    [this.payer] = this.payers;
    this.payer?.onBuffered(this.bytes);
  }
}
