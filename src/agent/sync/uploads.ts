import { createHash, type Hash } from 'node:crypto';
import { rmSync, writeFileSync } from 'node:fs';
import { LRUCache } from 'lru-cache';
import { Refusal } from '../../contract/refusal.js';
import type { BatchFile } from '../../protocol/sync.js';
import { clock } from '../../support/clock.js';
import { orElse } from '../or-else.js';
import { append, stagingPath } from './disk.js';

const MAX_UPLOADS = 8;
const IDLE_TIMEOUT_MS = 10 * 60_000;

interface Upload {
  readonly file: string;
  readonly hash: Hash;
  readonly timer: NodeJS.Timeout;
  length: number;
}

/** Files that take several requests. Their parts gather on disk, beside the tree. */
export class Uploads {
  private readonly open = new LRUCache<string, Upload>({ max: MAX_UPLOADS, dispose });

  /** A first part makes a file with `mode` in `directory`. After the last, the caller must `delete` the upload. */
  add(part: NonNullable<BatchFile['part']>, bytes: Uint8Array, directory: string, mode: number): Upload {
    const { upload: id, offset, last } = part;
    const upload = this.open.peek(id) ?? (offset === 0 ? this.start(id, directory, mode) : undefined);
    if (upload?.length !== offset)
      throw new Refusal(409, 'resolve', 'part: the agent lacks the parts before this one; sync again');
    try {
      append(upload.file, bytes);
    } catch (error) {
      this.delete(id);
      throw error;
    }
    upload.hash.update(bytes);
    upload.length += bytes.length;
    if (last) clock.clear(upload.timer);
    else upload.timer.refresh();
    return upload;
  }

  delete(id: string): void {
    this.open.delete(id);
  }

  private start(id: string, directory: string, mode: number): Upload {
    const file = stagingPath(directory);
    writeFileSync(file, '', { flag: 'wx', mode });
    const timer = clock.setTimeout(() => this.delete(id), IDLE_TIMEOUT_MS).unref();
    const upload = { file, hash: createHash('sha256'), timer, length: 0 };
    this.open.set(id, upload);
    return upload;
  }
}

function dispose({ file, timer }: Upload): void {
  clock.clear(timer);
  // The next agent removes what is left.
  orElse(() => rmSync(file, { force: true }), undefined);
}
