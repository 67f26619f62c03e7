import { randomUUID } from 'node:crypto';
import { closeSync, fstatSync, openSync, readSync } from 'node:fs';
import type { BatchFile, BatchHeader } from '../../protocol/sync.js';
import {
  HEADER_LENGTH_BYTES,
  MAX_BATCH_PATHS,
  READ_FLAGS,
  type RefusedFile,
  SYNC_VERSION,
} from '../../protocol/sync-format.js';
import type { Difference } from './difference.js';
import { type LocalFile, versionOf } from './local-tree.js';
import { chunksOf, type Remote } from './remote.js';

/** Small enough to cross a slow link in the 60 s that an aggregating API server gives a request. */
const BATCH_BYTES = 2 * 1024 * 1024;
/** So that reading, sending and writing overlap. */
const BATCHES_IN_FLIGHT = 3;
/** With more files changing, a new scan is quicker than leaving each out. */
const MAX_DEFERRED = 20;

/** A file is no longer what the scan found. */
export class TreeChanged extends Error {
  constructor(readonly path: string) {
    super(`${path} changed while it was being sent`);
  }
}

/** Sends a difference in requests of a bounded size. */
export class BatchSender {
  /** Those of batches that have been answered. A new one for each batch would keep the collector busy. */
  private readonly spareBuffers: Buffer[] = [];
  private readonly refused = new Map<string, RefusedFile>();

  constructor(
    private readonly root: string,
    private readonly remote: Remote,
    private readonly agentID: string,
    private readonly force: boolean | undefined,
    private readonly onSent: (bytes: number) => void,
  ) {}

  /** Gives the files that the agent refused. */
  async send({ changed, deleted, adopted }: Difference): Promise<RefusedFile[]> {
    for (const adopt of chunksOf(adopted)) await this.postBatch(this.encode({ adopt }));
    // Before the files, since one may take the place of a deleted directory.
    for (const deletePaths of chunksOf(deleted)) await this.postBatch(this.encode({ deletePaths }));
    const queue = group(changed);
    const errors: unknown[] = [];
    const deferred: TreeChanged[] = [];
    /** A file that keeps changing, such as a log, must not hold up the rest. */
    const onError = (error: unknown, files: readonly LocalFile[]): void => {
      if (!(error instanceof TreeChanged) || deferred.push(error) > MAX_DEFERRED) errors.push(error);
      else if (files.length > 1) queue.unshift(files.filter(({ path }) => path !== error.path));
    };
    const work = async (): Promise<void> => {
      for (let files = queue.shift(); files && errors.length === 0; files = queue.shift()) {
        const large = files.find(({ size }) => size > BATCH_BYTES);
        try {
          await (large ? this.sendInParts(large) : this.sendWhole(files));
        } catch (error) {
          onError(error, files);
        }
      }
    };
    await Promise.all(Array.from({ length: BATCHES_IN_FLIGHT }, work));
    if (errors.length + deferred.length > 0) throw errors[0] ?? deferred[0];
    return [...this.refused.values()];
  }

  private sendWhole(files: readonly LocalFile[]): Promise<void> {
    return this.post(files, (contents) => {
      let start = 0;
      for (const { path, size } of files) {
        const descriptor = openSync(`${this.root}/${path}`, READ_FLAGS);
        try {
          // One byte more, to notice a file that has grown.
          if (readSync(descriptor, contents, start, size + 1, 0) !== size) throw new TreeChanged(path);
        } finally {
          closeSync(descriptor);
        }
        start += size;
      }
    });
  }

  private async sendInParts(file: LocalFile): Promise<void> {
    const upload = randomUUID();
    const descriptor = openSync(`${this.root}/${file.path}`, READ_FLAGS);
    try {
      const before = fstatSync(descriptor);
      for (let offset = 0; offset < file.size && !this.refused.has(file.path); offset += BATCH_BYTES) {
        const size = Math.min(BATCH_BYTES, file.size - offset);
        const part = { upload, offset, last: offset + size === file.size };
        await this.post([{ ...file, size, part }], (contents) => {
          const isIntact =
            readSync(descriptor, contents, 0, size, offset) === size &&
            before.size === file.size &&
            versionOf(fstatSync(descriptor)) === versionOf(before);
          if (!isIntact) throw new TreeChanged(file.path);
        });
      }
    } finally {
      closeSync(descriptor);
    }
  }

  /** `fill` reads the files straight into the request's body, which has room for a byte more. */
  private async post(files: readonly BatchFile[], fill: (contents: Buffer) => void): Promise<void> {
    const header = this.encode({ files });
    const bytes = files.reduce((sum, { size }) => sum + size, 0);
    const length = header.length + bytes;
    const spare = this.spareBuffers.pop();
    const buffer = spare && spare.length > length ? spare : Buffer.allocUnsafe(2 * length);
    fill(buffer.subarray(header.copy(buffer)));
    await this.postBatch(buffer.subarray(0, length));
    // Not after an error, when the socket may still hold it.
    this.spareBuffers.push(buffer);
    this.onSent(bytes);
  }

  private encode(header: Partial<BatchHeader>): Buffer {
    return encodeBatch({ version: SYNC_VERSION, force: this.force, files: [], deletePaths: [], ...header });
  }

  private async postBatch(body: Buffer): Promise<void> {
    for (const file of await this.remote.postBatch(body, this.agentID)) this.refused.set(file.path, file);
  }
}

/** Files that fit one batch together. A larger one stands alone. */
function group(files: readonly LocalFile[]): LocalFile[][] {
  const groups: LocalFile[][] = [];
  let bytes = 0;
  for (const file of files) {
    const last = groups.at(-1);
    bytes += file.size;
    if (last && last.length < MAX_BATCH_PATHS && bytes <= BATCH_BYTES) {
      last.push(file);
    } else {
      groups.push([file]);
      bytes = file.size;
    }
  }
  return groups;
}

/** The header's length, the header as JSON, and then each file's bytes. */
export function encodeBatch(header: BatchHeader, contents: Uint8Array = new Uint8Array()): Buffer {
  const json = Buffer.from(JSON.stringify(header));
  const length = Buffer.alloc(HEADER_LENGTH_BYTES);
  length.writeUInt32BE(json.length);
  return Buffer.concat([length, json, contents]);
}
