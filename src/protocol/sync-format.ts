import { createHash } from 'node:crypto';
import { closeSync, constants, openSync, readSync } from 'node:fs';
import { yieldIfDue } from '../support/time-slice.js';

// What `sluice sync` and the agent agree on. The client loads this file, so the schemas are in sync.ts.

export const BATCH_TYPE = 'application/vnd.sluice.sync';
/** In the manifest and in a batch. Each side refuses one that has none. */
export const SYNC_VERSION = 2;
export const MAX_BATCH_PATHS = 1000;
/** How many files the agent remembers having written. */
export const MAX_SYNCED_FILES = 100_000;
export const HEADER_LENGTH_BYTES = 4;

export const MAX_PATH_BYTES = 2048;
const MAX_NAME_BYTES = 255;
const MAX_DEPTH = 64;

/**
 * Who put a file there. `directory` is `sluice sync`, and `call` is any other JSON call. `unknown` is one
 * of the two, in a record that does not say which. No sync wrote the rest.
 */
type Origin = 'directory' | 'call' | 'unknown' | 'image' | 'workload';

/** A file as its directory last had it. */
export interface Synced {
  readonly sha256: string;
  readonly mode?: number | undefined;
}

export interface ManifestEntry {
  readonly path: string;
  readonly size: number;
  readonly sha256: string;
  readonly executable: boolean;
  readonly mode: number;
  readonly origin: Origin;
  /** With the origin `directory`. */
  readonly synced?: Synced | undefined;
  /** As it was sent, for as long as the file is unchanged. It saves the sender from hashing its own copy. */
  readonly stamp?: string | undefined;
}

/** The answer to `GET /sync`: the files that syncs wrote, as they are now. */
export interface Manifest {
  readonly version: number;
  /** New with each start of the agent. */
  readonly agentID: string;
  readonly files: readonly ManifestEntry[];
}

/** A file that was not written or deleted. */
export interface RefusedFile {
  readonly path: string;
  /** Reads on from the path. */
  readonly reason: string;
}

/** Whether overwriting or deleting a file loses nothing that only the workload has. */
export function isReplaceable({ origin, size, sha256, synced }: ManifestEntry): boolean {
  return synced ? synced.sha256 === sha256 : origin === 'image' || size === 0;
}

/** For a file that is not replaceable. */
export function conflictOver({ path, origin }: ManifestEntry, action: 'overwrites' | 'deletes'): RefusedFile {
  const cause = origin === 'unknown' ? 'may have been changed' : 'was changed';
  return { path, reason: `${cause} in the workload; list it in .sluiceignore, or --force ${action} it` };
}

/** The agent's records, and the places where it prepares files. */
export const isAgentsOwn = (path: string): boolean =>
  /^\.sluice-sync-|(?:^|\/)\.sluice-synced\.json/.test(path);

/** Why the agent takes no file at a relative path. */
export function pathProblem(path: string): string | undefined {
  const names = path.split('/');
  if (Buffer.byteLength(path) > MAX_PATH_BYTES) return `must be at most ${MAX_PATH_BYTES} bytes`;
  if (names.length > MAX_DEPTH) return `must be at most ${MAX_DEPTH} deep`;
  if (names.some((name) => Buffer.byteLength(name) > MAX_NAME_BYTES)) return 'has a name that is too long';
  return undefined;
}

/** The permission bits that a copy may keep: none for a class of users that may not read the original. */
export const openTo = (mode: number): number =>
  0o700 | (mode & 0o040 ? 0o070 : 0) | (mode & 0o004 ? 0o007 : 0);

export const isExecutable = (mode: number): boolean => (mode & constants.S_IXUSR) !== 0;

/** A file may have become a link or a FIFO since it was listed. */
export const READ_FLAGS = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;

const readBuffer = Buffer.allocUnsafeSlow(256 * 1024);

/** Each chunk is only lent, until the next wait. The reads block: for small files that is several times faster. */
export function* fileChunks(path: string): Generator<Uint8Array> {
  const file = openSync(path, READ_FLAGS);
  try {
    for (let length = readSync(file, readBuffer); length > 0; length = readSync(file, readBuffer))
      yield readBuffer.subarray(0, length);
  } finally {
    closeSync(file);
  }
}

export async function hashFile(path: string): Promise<string> {
  const hash = createHash('sha256');
  for (const chunk of fileChunks(path)) {
    hash.update(chunk);
    await yieldIfDue();
  }
  return hash.digest('hex');
}
