import { clock } from './clock.js';

const CHECKS = 5;

/** Fires once nothing has moved for `ms`: it was not refreshed, and what waits to be sent has stayed the same. */
export class StallTimer {
  private readonly timer: NodeJS.Timeout;
  private queued: number | undefined;
  private quietChecks = 0;
  private isStopped = false;

  constructor(
    ms: number,
    private readonly sendQueue: () => Promise<number>,
    private readonly onStall: () => void,
  ) {
    this.timer = clock.setInterval(() => void this.check(), ms / CHECKS);
  }

  refresh(): void {
    if (this.isStopped) return;
    this.queued = undefined;
    this.quietChecks = 0;
    this.timer.refresh();
  }

  stop(): void {
    this.isStopped = true;
    clock.clear(this.timer);
  }

  private async check(): Promise<void> {
    const queued = await this.sendQueue();
    this.quietChecks = queued === (this.queued ?? queued) ? this.quietChecks + 1 : 0;
    this.queued = queued;
    if (this.isStopped || this.quietChecks < CHECKS) return;
    this.stop();
    this.onStall();
  }
}
