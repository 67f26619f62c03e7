import { Refusal } from '../../contract/refusal.js';

/** Counts what is open at once for each key, and refuses beyond a limit. */
export class Quota {
  private readonly open = new Map<string, number>();

  constructor(
    private readonly limit: number,
    private readonly what: string,
    private readonly code: 429 | 503 = 429,
  ) {}

  take(key: string): void {
    const open = this.open.get(key) ?? 0;
    if (open >= this.limit)
      throw new Refusal(this.code, 'limit', `the limit of ${this.limit} ${this.what} is reached`);
    this.open.set(key, open + 1);
  }

  async during(key: string, work: () => Promise<void>): Promise<void> {
    this.take(key);
    try {
      await work();
    } finally {
      this.giveBack(key);
    }
  }

  giveBack(key: string): void {
    const open = this.open.get(key) ?? 0;
    if (open > 1) this.open.set(key, open - 1);
    else this.open.delete(key);
  }
}
