import { Refusal } from '../../contract/refusal.js';
import type { ByteStream, StreamListener } from '../../http/byte-stream.js';
import type { RawHeaders } from '../../http/message.js';
import { StallTimer } from '../../support/stall-timer.js';
import type { Downstream, Upstream } from './downstream.js';

/** One side may have closed and not just half-closed, which only sending to it would show. */
const HALF_CLOSED_SILENCE_MS = 5 * 60_000;
/** How long the workload may read none of the rest, once the caller's connection has closed. */
const FLUSH_MS = 60_000;

/** Passes on the workload's 101, then joins the two connections as bytes. */
export function splice(downstream: Downstream, workload: ByteStream, headers: RawHeaders): void {
  new Splice(downstream, downstream.switchProtocols(headers), workload, false).start();
}

/** The same for raw TCP, where the workload must be able to tell a cut from an end. */
export function spliceTunnel(downstream: Downstream, workload: ByteStream): void {
  new Splice(downstream, downstream.switchProtocols([]), workload, true).start();
}

class Splice implements Upstream {
  private hasCallerEnded = false;
  private hasWorkloadEnded = false;
  private isWorkloadClosed = false;
  private timer: StallTimer | undefined;

  constructor(
    private readonly downstream: Downstream,
    private readonly caller: ByteStream,
    private readonly workload: ByteStream,
    private readonly isTunnel: boolean,
  ) {}

  start(): void {
    this.downstream.upstream = this;
    this.workload.read(this.workloadListener());
    this.caller.read(this.callerListener());
  }

  release(): void {
    this.timer?.stop();
    const mayFlush = this.hasCallerEnded && this.hasWorkloadEnded && !this.downstream.failure;
    if (mayFlush && !this.isWorkloadClosed)
      this.timer = new StallTimer(
        FLUSH_MS,
        () => this.workload.sendQueue(),
        () => this.workload.destroy(),
      );
    else if (this.isTunnel) this.workload.reset();
    else this.workload.destroy();
  }

  private callerListener(): StreamListener {
    const { downstream, workload } = this;
    return {
      onData: (chunk) => {
        this.timer?.refresh();
        downstream.bytesIn += chunk.length;
        downstream.noteInput(chunk);
        return workload.write(chunk);
      },
      onDrain: () => workload.resume(),
      onEnd: () => {
        this.hasCallerEnded = true;
        this.passOnEnd(workload);
      },
      // The call's own close releases the workload.
      onClose() {},
    };
  }

  private workloadListener(): StreamListener {
    const { downstream, caller } = this;
    return {
      onData: (chunk) => {
        this.timer?.refresh();
        downstream.bytesOut += chunk.length;
        if (this.isTunnel) downstream.noteActivity();
        downstream.noteOutput();
        return caller.write(chunk);
      },
      onDrain: () => caller.resume(),
      onEnd: () => {
        this.hasWorkloadEnded = true;
        this.passOnEnd(caller);
      },
      onClose: (error) => {
        this.isWorkloadClosed = true;
        if (downstream.isClosed) this.timer?.stop();
        // A side that ended cleanly leaves the other to deliver what it still holds.
        else if (this.hasWorkloadEnded && !error) caller.resume();
        else if (this.hasWorkloadEnded) caller.destroy();
        else
          downstream.fail(
            error instanceof Refusal ? error : new Refusal(502, 'relay', 'the workload cut the connection'),
          );
      },
    };
  }

  private passOnEnd(other: ByteStream): void {
    other.end();
    if (this.downstream.isClosed) return;
    const { caller, workload } = this;
    const message = 'the connection was half-closed and silent for too long';
    this.timer ??= new StallTimer(
      HALF_CLOSED_SILENCE_MS,
      async () => (await caller.sendQueue()) + (await workload.sendQueue()),
      () => this.downstream.fail(new Refusal(504, 'relay', message)),
    );
  }
}
