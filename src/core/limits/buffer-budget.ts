import type { Limits } from '../../config/schema.js';
import { Refusal } from '../../contract/refusal.js';
import type { Call } from '../call/call.js';

const MIB = 1024 * 1024;
/** Calls are cut until this share of a limit is in use, so that the next byte does not start another search. */
const AFTER_SHEDDING = 0.9;

/** Bounds the bytes that wait in the gateway for a slow caller or workload, for each caller and in all. */
export class BufferBudget {
  bytes = 0;
  /** What connections hold that count for no caller. It has a bound of its own, within the limit. */
  bytesOfNoCaller = (): number => 0;
  private readonly byCaller = new Map<string, number>();

  constructor(
    private readonly limits: Pick<Limits, 'bufferedMiB' | 'bufferedMiBPerCaller'>,
    private readonly openCalls: () => readonly Call[],
  ) {}

  /** It goes on counting after the call has ended, since a tunnel's last bytes may still be on their way. */
  charge(call: Call, deltaBytes: number): void {
    const key = call.heldCaller;
    if (key === undefined) call.earlyBytes += deltaBytes;
    // A call that was cut has been written off.
    if (key === undefined || call.isShed) return;
    const held = this.add(call, key, Math.max(deltaBytes, -call.bufferedBytes));
    if (deltaBytes <= 0) return;

    const { bufferedMiB, bufferedMiBPerCaller } = this.limits;
    if (held > bufferedMiBPerCaller * MIB) {
      const message = `the limit of ${bufferedMiBPerCaller} MiB of buffered bytes for one caller is reached`;
      const isOver = (): boolean => this.heldBy(key) > bufferedMiBPerCaller * MIB * AFTER_SHEDDING;
      this.shed(new Refusal(429, 'limit', message), isOver, (each) => each.heldCaller === key);
    } else if (this.bytes + this.bytesOfNoCaller() > bufferedMiB * MIB) {
      const message = `the gateway's limit of ${bufferedMiB} MiB of buffered bytes is reached`;
      this.shed(
        new Refusal(503, 'limit', message),
        () => this.bytes + this.bytesOfNoCaller() > bufferedMiB * MIB * AFTER_SHEDDING,
        () => true,
      );
    }
  }

  /** Cuts the callers who hold most first, and of their calls the largest. */
  private shed(refusal: Refusal, isOver: () => boolean, mayCut: (call: Call) => boolean): void {
    const calls = this.openCalls().filter((call) => call.bufferedBytes > 0 && mayCut(call));
    calls.sort(
      (a, b) => this.heldBy(b.heldCaller) - this.heldBy(a.heldCaller) || b.bufferedBytes - a.bufferedBytes,
    );
    for (const call of calls) {
      if (!isOver()) return;
      this.add(call, call.heldCaller ?? '', -call.bufferedBytes);
      call.isShed = true;
      call.fail(refusal);
    }
  }

  private heldBy(key: string | undefined): number {
    return this.byCaller.get(key ?? '') ?? 0;
  }

  private add(call: Call, key: string, deltaBytes: number): number {
    const held = this.heldBy(key) + deltaBytes;
    if (held > 0) this.byCaller.set(key, held);
    else this.byCaller.delete(key);
    call.bufferedBytes += deltaBytes;
    this.bytes += deltaBytes;
    return held;
  }
}
