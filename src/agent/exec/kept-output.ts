import type { Stream } from '../process/pipes.js';

const MIB = 1024 * 1024;
/** Of one command. */
export const KEPT_BYTES = 4 * MIB;
/** Of all commands together. */
const TOTAL_BYTES = 32 * MIB;
const BLOCK_BYTES = 64 * 1024;
/** Each command keeps this much of its end, however many others print. */
const MIN_KEPT_BYTES = 64 * 1024;
/** While memory is short, a command may be this far ahead of its caller. */
const MIN_HELD_BYTES = 256 * 1024;
const MAX_SWITCHES = 1024;

/** Output is packed, because a Buffer for each small write would take far more room than its bytes. */
interface Block {
  readonly start: number;
  bytes: Buffer;
  length: number;
  /** Where the stream changes. It begins as stdout. */
  readonly switches: number[];
}

/** The memory that all commands' output shares. When it is full, the command that has the most loses its oldest. */
export class OutputBudget {
  bytes = 0;
  readonly outputs = new Set<KeptOutput>();

  get isSpent(): boolean {
    return this.bytes > TOTAL_BYTES;
  }

  /** A block that was given up serves again, so that endless output makes no garbage here. */
  allocate(): Buffer {
    let freed: Buffer | undefined;
    while (this.bytes + BLOCK_BYTES > TOTAL_BYTES) {
      let largest: KeptOutput | undefined;
      for (const output of this.outputs)
        if (output.bytes > (largest?.bytes ?? 0) && output.canDrop(MIN_KEPT_BYTES)) largest = output;
      if (!largest) break;
      freed = largest.drop();
    }
    return freed?.length === BLOCK_BYTES ? freed : Buffer.allocUnsafeSlow(BLOCK_BYTES);
  }
}

/** The end of a command's stdout and stderr, in the order written, by offset since it started. */
export class KeptOutput {
  /** The offset of the next byte to come. */
  end = 0;
  /** Nothing from this offset on is dropped, since a caller still waits for it. */
  heldFrom = Infinity;
  /** The memory that it takes. */
  bytes = 0;
  private readonly blocks: Block[] = [];

  constructor(private readonly budget: OutputBudget) {
    budget.outputs.add(this);
  }

  /** The offset of the oldest byte that can be read. */
  get start(): number {
    return Math.max(this.blocks[0]?.start ?? this.end, Math.min(this.end - KEPT_BYTES, this.heldFrom));
  }

  /** Whether the command must wait, since no more may be held for its caller. */
  get isFull(): boolean {
    const held = this.blocks.length - 1 - this.blocks.findLastIndex(({ start }) => start <= this.heldFrom);
    return held * BLOCK_BYTES >= (this.budget.isSpent ? MIN_HELD_BYTES : KEPT_BYTES);
  }

  append(stream: Stream, chunk: Buffer): void {
    for (let done = 0; done < chunk.length; ) {
      const block = this.openBlock();
      if (streamAfter(block.switches.length) !== stream) block.switches.push(block.length);
      const copied = chunk.copy(block.bytes, block.length, done);
      block.length += copied;
      this.end += copied;
      done += copied;
    }
  }

  /** Bytes of one stream, from a kept offset on. They are only lent. */
  read(from: number): { stream: Stream; bytes: Buffer } {
    const { start, bytes, length, switches } = this.blocks.findLast((each) => each.start <= from) as Block;
    const passed = 1 + switches.findLastIndex((position) => position <= from - start);
    return { stream: streamAfter(passed), bytes: bytes.subarray(from - start, switches[passed] ?? length) };
  }

  /** A copy of both streams, from a kept offset to the end. */
  tail(from: number): Buffer {
    const pieces = this.blocks.map(({ start, bytes, length }) =>
      bytes.subarray(Math.max(0, from - start), length),
    );
    return Buffer.concat(pieces);
  }

  canDrop(keptBytes: number): boolean {
    return (this.blocks[1]?.start ?? Infinity) <= Math.min(this.end - keptBytes, this.heldFrom);
  }

  /** Drops the oldest block, and gives its memory. */
  drop(): Buffer {
    const { bytes } = this.blocks.shift() as Block;
    this.account(-bytes.length);
    return bytes;
  }

  /** Once the command has ended, gives back what it does not need. Of output that was delivered, that is most. */
  shrink(isDelivered: boolean): void {
    while (isDelivered && this.canDrop(MIN_KEPT_BYTES)) this.drop();
    const last = this.blocks.at(-1);
    if (!last) return;
    this.account(last.length - last.bytes.length);
    last.bytes = Buffer.from(Uint8Array.prototype.slice.call(last.bytes, 0, last.length).buffer);
  }

  close(): void {
    while (this.blocks.length > 0) this.drop();
    this.budget.outputs.delete(this);
  }

  private openBlock(): Block {
    const last = this.blocks.at(-1);
    if (last && last.length < last.bytes.length && last.switches.length < MAX_SWITCHES) return last;
    let freed: Buffer | undefined;
    while (this.canDrop(KEPT_BYTES)) freed = this.drop();
    const block = { start: this.end, bytes: freed ?? this.budget.allocate(), length: 0, switches: [] };
    this.blocks.push(block);
    this.account(BLOCK_BYTES);
    return block;
  }

  private account(deltaBytes: number): void {
    this.bytes += deltaBytes;
    this.budget.bytes += deltaBytes;
  }
}

function streamAfter(switches: number): Stream {
  return switches % 2 === 0 ? 'stdout' : 'stderr';
}
