import { clock } from './clock.js';

/** How long a queue may get, and what those beyond it are told. */
interface QueueLimit {
  readonly length: number;
  readonly waitMs: number;
  readonly refusal: () => Error;
}

/** Runs at most `size` tasks at once, in the order that they came. */
export class Semaphore {
  private running = 0;
  private readonly waiting = new Set<() => void>();

  constructor(
    private readonly size: number,
    private readonly limit?: QueueLimit,
  ) {}

  get isIdle(): boolean {
    return this.running === 0;
  }

  get hasRoom(): boolean {
    return this.running < this.size;
  }

  async run<Result>(task: () => Promise<Result>): Promise<Result> {
    if (this.hasRoom) this.running++;
    else await this.turn();
    try {
      return await task();
    } finally {
      const [next] = this.waiting;
      if (next) next();
      else this.running--;
    }
  }

  private turn(): Promise<void> {
    const { limit, waiting } = this;
    if (limit && waiting.size >= limit.length) return Promise.reject(limit.refusal());
    return new Promise((resolve, reject) => {
      const proceed = (): void => {
        waiting.delete(proceed);
        clock.clear(timer);
        resolve();
      };
      const timer =
        limit && clock.setTimeout(() => waiting.delete(proceed) && reject(limit.refusal()), limit.waitMs);
      waiting.add(proceed);
    });
  }
}
