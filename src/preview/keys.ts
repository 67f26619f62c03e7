import { createCipheriv, createDecipheriv, hkdfSync, randomBytes } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import type { Logger } from 'pino';
import { messageOf } from '../contract/refusal.js';
import { clock } from '../support/clock.js';

const CIPHER = 'aes-256-gcm';
const KEY_BYTES = 32;
const NONCE_BYTES = 12;
const TAG_BYTES = 16;
const POLL_MS = 1000;

export type Purpose = 'ticket' | 'session';
type Key = Readonly<Record<Purpose, Buffer>>;

/** Authenticated encryption with the keys in `previews.keyFiles`, followed as they change. The first seals; all open. */
export class PreviewKeys {
  /** Grows each time that the keys change. */
  version = 0;
  private timer: NodeJS.Timeout | undefined;

  private constructor(
    private readonly files: readonly string[],
    private keys: readonly Key[],
  ) {}

  static async load(files: readonly string[]): Promise<PreviewKeys> {
    return new PreviewKeys(files, await Promise.all(files.map(readKey)));
  }

  follow(log: Logger): void {
    let lastProblem = '';
    this.timer = clock.setInterval(async () => {
      try {
        const keys = await Promise.all(this.files.map(readKey));
        lastProblem = '';
        if (keys.every((key, index) => this.keys[index]?.session.equals(key.session))) return;
        this.keys = keys;
        this.version++;
        log.info('the preview keys were reloaded');
      } catch (error) {
        // A file may be in mid-replacement.
        if (lastProblem !== messageOf(error))
          log.error({ error: messageOf(error) }, 'keeping the last preview keys');
        lastProblem = messageOf(error);
      }
    }, POLL_MS);
  }

  /** The result opens only for the same purpose and origin. */
  seal(purpose: Purpose, origin: string, content: Buffer): string {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv(CIPHER, (this.keys[0] as Key)[purpose], nonce).setAAD(Buffer.from(origin));
    const parts = [nonce, cipher.update(content), cipher.final(), cipher.getAuthTag()];
    return Buffer.concat(parts).toString('base64url');
  }

  open(purpose: Purpose, origin: string, text: string): Buffer | undefined {
    const sealed = Buffer.from(text, 'base64url');
    // The decoder forgives stray characters and spare bits.
    if (sealed.length < NONCE_BYTES + TAG_BYTES || sealed.toString('base64url') !== text) return undefined;
    for (const key of this.keys) {
      const decipher = createDecipheriv(CIPHER, key[purpose], sealed.subarray(0, NONCE_BYTES));
      decipher.setAAD(Buffer.from(origin)).setAuthTag(sealed.subarray(-TAG_BYTES));
      const content = decipher.update(sealed.subarray(NONCE_BYTES, -TAG_BYTES));
      try {
        decipher.final();
        return content;
      } catch {
        // Another key may have sealed it.
      }
    }
    return undefined;
  }

  close(): void {
    clock.clear(this.timer);
  }
}

async function readKey(file: string, index: number): Promise<Key> {
  const problem = (text: string): Error => new Error(`previews.keyFiles[${index}]: ${text}`);
  const secret = await readFile(file).catch((error: unknown) => Promise.reject(problem(messageOf(error))));
  if (secret.length < KEY_BYTES)
    throw problem(`${file} holds ${secret.length} bytes; it needs ${KEY_BYTES} random bytes or more`);
  const derive = (purpose: Purpose): Buffer =>
    Buffer.from(hkdfSync('sha256', secret, '', `sluice preview ${purpose} 1`, KEY_BYTES));
  return { ticket: derive('ticket'), session: derive('session') };
}
