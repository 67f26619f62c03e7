import type { Exchange } from './exchange.js';

const BULK_CHUNK_BYTES = 32 * 1024;
/** Also about the most that is held for a caller who does not read. */
const GATHERED_BYTES = 256 * 1024;

/**
 * A workload's body on its way to the caller. What arrives in one turn of the event loop is sent at the
 * turn's end: a bulk transfer then takes fewer writes, and small answers' writes cost less back to back.
 */
export class ResponseBody {
  private static gathered: ResponseBody[] = [];
  private gathering = false;
  private complete = false;
  private awaitingDrain = false;

  /** `resume` is called when there is room again after a `write` that said there was none. */
  constructor(
    private readonly exchange: Exchange,
    private readonly resume: () => void,
  ) {}

  write(chunk: Buffer): boolean {
    const { exchange } = this;
    if (!this.gathering) this.gather();
    exchange.bytesOut += chunk.length;
    // A pause after the last byte would only put off the end, until the caller may have left.
    if (exchange.response.write(chunk) || exchange.bytesOut === exchange.statedLength) return true;
    if (chunk.length >= BULK_CHUNK_BYTES && exchange.socket.writableLength < GATHERED_BYTES) return true;
    // Once the body is complete, the connection that `resume` belongs to may be another request's.
    if (!this.awaitingDrain) exchange.response.on('drain', () => this.complete || this.resume());
    this.awaitingDrain = true;
    return false;
  }

  end(): void {
    this.complete = true;
    if (!this.gathering) this.exchange.response.end();
  }

  private gather(): void {
    this.gathering = true;
    this.exchange.socket.cork();
    if (ResponseBody.gathered.push(this) === 1) setImmediate(ResponseBody.sendGathered);
  }

  private static sendGathered(): void {
    for (const body of ResponseBody.gathered.splice(0)) body.send();
  }

  private send(): void {
    const { exchange } = this;
    this.gathering = false;
    if (this.complete && exchange.isOpen) exchange.response.end();
    exchange.socket.uncork();
  }
}
