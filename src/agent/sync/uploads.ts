import { createHash, type Hash } from 'node:crypto';
import { closeSync, openSync, rmSync, writeFileSync } from 'node:fs';
import { Refusal } from '../../contract/refusal.js';
import type { BatchFile } from '../../protocol/sync-format.js';
import { clock } from '../../support/clock.js';
import { stagingIn } from './disk.js';

const MAX_UPLOADS = 8;
const ABANDONED_MS = 10 * 60_000;

/** A whole file, not yet in its place. */
export interface Draft {
  readonly file: string;
  readonly sha256: string;
}

interface DraftOptions {
  readonly directory: string;
  readonly mode: number;
}

interface Upload {
  readonly file: string;
  readonly descriptor: number;
  readonly hash: Hash;
  readonly timer: NodeJS.Timeout;
  length: number;
}

/** Files that take several requests. Their parts gather on disk, beside the tree. */
export class Uploads {
  private readonly open = new Map<string, Upload>();

  /** Gives the file after its last part. The caller must then move or remove it. */
  add(
    { upload: id, offset, last }: NonNullable<BatchFile['part']>,
    bytes: Uint8Array,
    draft: DraftOptions,
  ): Draft | undefined {
    const upload = this.open.get(id) ?? (offset === 0 ? this.start(id, draft) : undefined);
    if (upload?.length !== offset)
      throw new Refusal(409, 'resolve', 'part: the agent lacks the parts before this one; sync again');
    try {
      writeFileSync(upload.descriptor, bytes);
    } catch (error) {
      this.discard(id);
      throw error;
    }
    upload.hash.update(bytes);
    upload.length += bytes.length;
    upload.timer.refresh();
    if (!last) return undefined;
    this.close(id, upload);
    return { file: upload.file, sha256: upload.hash.digest('hex') };
  }

  private start(id: string, { directory, mode }: DraftOptions): Upload {
    const [oldest] = this.open.keys();
    if (oldest !== undefined && this.open.size >= MAX_UPLOADS) this.discard(oldest);
    const file = stagingIn(directory);
    const descriptor = openSync(file, 'wx', mode);
    const timer = clock.setTimeout(() => this.discard(id), ABANDONED_MS).unref();
    const upload = { file, descriptor, hash: createHash('sha256'), timer, length: 0 };
    this.open.set(id, upload);
    return upload;
  }

  private close(id: string, { timer, descriptor }: Upload): void {
    this.open.delete(id);
    clock.clear(timer);
    closeSync(descriptor);
  }

  private discard(id: string): void {
    const upload = this.open.get(id);
    if (!upload) return;
    try {
      this.close(id, upload);
      rmSync(upload.file);
    } catch {
      // The next agent removes what is left.
    }
  }
}
