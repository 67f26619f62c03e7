import type { Logger } from 'pino';
import { detailOf } from '../../contract/refusal.js';

/** Every write of an activity marker goes through here, whichever feature it is for. */
export class ActivityWrites {
  readonly counts = { written: 0, failed: 0 };

  constructor(private readonly log: Pick<Logger, 'warn'>) {}

  /** `subject` names the object in the log. It rejects as `write` does. */
  async run<Result>(subject: object, write: () => Promise<Result>): Promise<Result> {
    try {
      const result = await write();
      this.counts.written++;
      return result;
    } catch (error) {
      this.counts.failed++;
      this.log.warn({ ...subject, error: detailOf(error) }, 'activity was not written');
      throw error;
    }
  }
}
