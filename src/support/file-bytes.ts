import { isUtf8 } from 'node:buffer';
import { type BigIntStats, fstatSync, readSync } from 'node:fs';
import type { Writable } from 'node:stream';

export const CHUNK_BYTES = 512 * 1024;

export class FileChanged extends Error {
  constructor() {
    super('changed while it was read');
  }
}

/**
 * The bytes of an open file from `start` up to `end`. It throws in place of a chunk that may not be of the file
 * that `stats` describes. Each chunk is only lent, until the next is asked for.
 */
export function* unchangedChunks(
  file: number,
  stats: BigIntStats,
  start = 0,
  end = Number(stats.size),
): Generator<Buffer> {
  const buffer = Buffer.allocUnsafeSlow(Math.min(CHUNK_BYTES, end - start));
  for (let at = start; at < end; ) {
    const length = readSync(file, buffer, 0, Math.min(buffer.length, end - at), at);
    if (length === 0 || hasChanged(stats, fstatSync(file, { bigint: true }))) throw new FileChanged();
    at += length;
    yield buffer.subarray(0, length);
  }
}

/** A file that another has replaced gets a new `ctime`, but keeps its bytes. */
function hasChanged(before: BigIntStats, now: BigIntStats): boolean {
  if (before.size !== now.size || before.mtimeNs !== now.mtimeNs) return true;
  return before.ctimeNs !== now.ctimeNs && before.nlink === now.nlink;
}

/** Resolves once the chunk's memory is free again. Node may never call back for a message whose socket has closed. */
export function written(stream: Writable, chunk: Uint8Array, signal: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const abort = (): void => reject(signal.reason);
    signal.addEventListener('abort', abort);
    stream.write(chunk, (error) => {
      signal.removeEventListener('abort', abort);
      if (error) reject(error);
      else resolve();
    });
  });
}

/** What a listing says of a file. `target` is read only for a link. */
export function describeFile(name: Buffer, stats: BigIntStats, readTarget: () => Buffer) {
  const target = stats.isSymbolicLink() ? readTarget() : undefined;
  const isText = isUtf8(name) && (!target || isUtf8(target));
  const type = stats.isFile() ? 'file' : stats.isDirectory() ? 'directory' : target ? 'symlink' : 'other';
  return {
    name: name.toString(),
    type: isText ? type : 'other',
    size: Number(stats.size),
    mode: Number(stats.mode) & 0o777,
    // A file system may hold a time that no Date can.
    modified: stats.mtime.toJSON() ?? new Date(0).toJSON(),
    target: isText ? target?.toString() : undefined,
  } as const;
}
