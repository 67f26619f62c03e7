import { randomUUID } from 'node:crypto';
import type { Logger } from 'pino';
import { Refusal } from '../../contract/refusal.js';
import type { RequestError } from '../../http/message.js';
import type { WholeAnswer } from '../../http/server.js';
import { clock } from '../../support/clock.js';

const LOG_INTERVAL_MS = 60_000;

/** What never became a call, and so has no record. Anyone can send it, so only a sample is logged. */
export class MalformedRequests {
  /** By status. */
  readonly counts = new Map<number, number>();
  private quietUntil = 0;

  constructor(private readonly log: Logger) {}

  answer({ status, message }: RequestError, address: string): WholeAnswer {
    const id = randomUUID();
    this.counts.set(status, (this.counts.get(status) ?? 0) + 1);
    if (clock.now() >= this.quietUntil) {
      this.quietUntil = clock.now() + LOG_INTERVAL_MS;
      this.log.warn(
        { id, address, status, error: message },
        'a malformed request; others in the next minute are only counted',
      );
    }
    const refusal = new Refusal(status, 'parse', message);
    const own = { 'Content-Type': 'application/json', 'Cache-Control': 'no-store', 'X-Request-Id': id };
    const headers = Object.entries({ ...own, ...refusal.headers() }).flat();
    return { headers, body: Buffer.from(refusal.body()) };
  }
}
