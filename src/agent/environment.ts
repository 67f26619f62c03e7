import { timingSafeEqual } from 'node:crypto';
import { sha256 } from '../contract/caller.js';
import { Refusal } from '../contract/refusal.js';
import { readToken } from '../support/documents.js';

const MAX_SET_BYTES = 256 * 1024;

/** The control token, read from its file on each use so that it can rotate. */
export class ControlToken {
  private readonly seenTokens = new Set<string>();

  constructor(readonly file: string) {}

  async read(): Promise<string> {
    const token = await readToken(this.file);
    this.seenTokens.add(token);
    return token;
  }

  async matches(given: unknown): Promise<boolean> {
    const token = await this.read().catch(() => undefined);
    if (token === undefined || typeof given !== 'string') return false;
    return timingSafeEqual(Buffer.from(sha256(token)), Buffer.from(sha256(given)));
  }

  is(text: string): boolean {
    return this.seenTokens.has(text);
  }

  isIn(text: string): boolean {
    return [...this.seenTokens].some((token) => text.includes(token));
  }
}

/** What children get: the agent's own variables and those set through `/env`, but never the token. */
export class Environment {
  private set: Readonly<Record<string, string>> = {};

  constructor(private readonly token: ControlToken) {}

  update(variables: Readonly<Record<string, string>>): void {
    for (const [name, value] of Object.entries(variables)) {
      if (this.token.isIn(value))
        throw new Refusal(400, 'parse', `env.${name}: must not hold the control token`);
    }
    const set = { ...this.set, ...variables };
    if (Buffer.byteLength(JSON.stringify(set)) > MAX_SET_BYTES) {
      throw new Refusal(400, 'parse', `env: all that is set must stay within ${MAX_SET_BYTES} bytes`);
    }
    this.set = set;
  }

  forChild(): NodeJS.ProcessEnv {
    const all = Object.entries({ ...process.env, ...this.set });
    return Object.fromEntries(all.filter(([, value = '']) => !this.token.isIn(value)));
  }
}
