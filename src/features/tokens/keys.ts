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

type Owner = 'preview' | 'token';
type Purpose = 'ticket' | 'session' | 'bearer';
type Key = Readonly<Record<Purpose, Buffer> & { id: string }>;

export interface Opened {
  readonly json: string;
  readonly keyId: string;
}

/** Authenticated encryption with the keys in some `keyFiles`, followed as they change. The first seals; all open. */
export class SealingKeys {
  private constructor(
    private readonly owner: Owner,
    private readonly files: FollowedFiles<readonly Key[]>,
  ) {}

  static async load(owner: Owner, files: readonly string[]): Promise<SealingKeys> {
    const read = (): Promise<Buffer[]> =>
      Promise.all(files.map((file, index) => readSecret(file, `${owner}s.keyFiles[${index}]`)));
    const parse = (secrets: Buffer[]): readonly Key[] => secrets.map((secret) => keyFrom(secret, owner));
    return new SealingKeys(owner, await FollowedFiles.load(read, parse));
  }

  follow(log: Logger): void {
    this.files.follow(
      () => log.info(`the ${this.owner} keys were reloaded`),
      (error) => log.error({ error }, `keeping the last ${this.owner} keys`),
    );
  }

  has(keyId: string): boolean {
    return this.files.value.some(({ id }) => id === keyId);
  }

  /** The result opens only for the same purpose and audience. */
  seal(purpose: Purpose, audience: string, claims: object): string {
    const content = deflateRawSync(JSON.stringify(claims));
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv(CIPHER, (this.files.value[0] as Key)[purpose], nonce);
    cipher.setAAD(Buffer.from(audience));
    const parts = [nonce, cipher.update(content), cipher.final(), cipher.getAuthTag()];
    return Buffer.concat(parts).toString('base64url');
  }

  open(purpose: Purpose, audience: string, text: string): Opened | undefined {
    const sealed = Buffer.from(text, 'base64url');
    // The decoder forgives stray characters and spare bits.
    if (sealed.length < NONCE_BYTES + TAG_BYTES || sealed.toString('base64url') !== text) return undefined;
    for (const key of this.files.value) {
      const decipher = createDecipheriv(CIPHER, key[purpose], sealed.subarray(0, NONCE_BYTES));
      decipher.setAAD(Buffer.from(audience)).setAuthTag(sealed.subarray(-TAG_BYTES));
      const content = decipher.update(sealed.subarray(NONCE_BYTES, -TAG_BYTES));
      try {
        decipher.final();
        return { json: inflateRawSync(content).toString(), keyId: key.id };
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

async function readSecret(file: string, setting: string): Promise<Buffer> {
  const problem = (text: string): Error => new Error(`${setting}: ${text}`);
  const secret = await readFile(file).catch((error: unknown) => Promise.reject(problem(messageOf(error))));
  if (secret.length < KEY_BYTES)
    throw problem(`${file} holds ${secret.length} bytes; it needs ${KEY_BYTES} random bytes or more`);
  return secret;
}

/** Even from one secret, no two uses get the same key. */
function keyFrom(secret: Buffer, owner: Owner): Key {
  const derive = (use: Purpose | 'id'): Buffer =>
    Buffer.from(hkdfSync('sha256', secret, '', `sluice ${owner} ${use} 1`, KEY_BYTES));
  const id = derive('id').toString('hex', 0, 8);
  return { id, ticket: derive('ticket'), session: derive('session'), bearer: derive('bearer') };
}
