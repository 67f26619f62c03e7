import { createCipheriv, createDecipheriv, hkdfSync, randomBytes } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { deflateRawSync, inflateRawSync } from 'node:zlib';
import type { Logger } from 'pino';
import { messageOf } from '../../contract/refusal.js';
import { FollowedFiles } from '../../support/followed-files.js';

const CIPHER = 'aes-256-gcm';
const KEY_BYTES = 32;
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

type Purpose = 'ticket' | 'session';
type Key = Readonly<Record<Purpose, Buffer>>;

/** Authenticated encryption with the keys in `previews.keyFiles`, followed as they change. The first seals; all open. */
export class PreviewKeys {
  /** Grows each time that the keys change. */
  version = 0;

  private constructor(private readonly files: FollowedFiles<readonly Key[]>) {}

  static async load(files: readonly string[]): Promise<PreviewKeys> {
    const read = (): Promise<Buffer[]> => Promise.all(files.map(readSecret));
    return new PreviewKeys(await FollowedFiles.load(read, (secrets): readonly Key[] => secrets.map(keyFrom)));
  }

  follow(log: Logger): void {
    this.files.follow(
      () => {
        this.version++;
        log.info('the preview keys were reloaded');
      },
      (error) => log.error({ error }, 'keeping the last preview keys'),
    );
  }

  /** The result opens only for the same purpose and origin. */
  seal(purpose: Purpose, origin: string, claims: object): string {
    const content = deflateRawSync(JSON.stringify(claims));
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv(CIPHER, (this.files.value[0] as Key)[purpose], nonce);
    cipher.setAAD(Buffer.from(origin));
    const parts = [nonce, cipher.update(content), cipher.final(), cipher.getAuthTag()];
    return Buffer.concat(parts).toString('base64url');
  }

  /** Gives the claims as JSON. */
  open(purpose: Purpose, origin: string, text: string): string | undefined {
    const sealed = Buffer.from(text, 'base64url');
    // The decoder forgives stray characters and spare bits.
    if (sealed.length < NONCE_BYTES + TAG_BYTES || sealed.toString('base64url') !== text) return undefined;
    for (const key of this.files.value) {
      const decipher = createDecipheriv(CIPHER, key[purpose], sealed.subarray(0, NONCE_BYTES));
      decipher.setAAD(Buffer.from(origin)).setAuthTag(sealed.subarray(-TAG_BYTES));
      const content = decipher.update(sealed.subarray(NONCE_BYTES, -TAG_BYTES));
      try {
        decipher.final();
        return inflateRawSync(content).toString();
      } catch {
        // Another key may have sealed it.
      }
    }
    return undefined;
  }

  close(): void {
    this.files.close();
  }
}

async function readSecret(file: string, index: number): Promise<Buffer> {
  const problem = (text: string): Error => new Error(`previews.keyFiles[${index}]: ${text}`);
  const secret = await readFile(file).catch((error: unknown) => Promise.reject(problem(messageOf(error))));
  if (secret.length < KEY_BYTES)
    throw problem(`${file} holds ${secret.length} bytes; it needs ${KEY_BYTES} random bytes or more`);
  return secret;
}

function keyFrom(secret: Buffer): Key {
  const derive = (purpose: Purpose): Buffer =>
    Buffer.from(hkdfSync('sha256', secret, '', `sluice preview ${purpose} 1`, KEY_BYTES));
  return { ticket: derive('ticket'), session: derive('session') };
}
