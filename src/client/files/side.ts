import type { FileInfo } from '../../protocol/files.js';
import { hasStatus } from '../errors.js';
import type { FileContent, FileOptions, WriteOptions } from './options.js';

export type Bytes = Iterable<Uint8Array> | AsyncIterable<Uint8Array>;

/** One end of a copy. */
export interface Side {
  /** Of a path that the user named, so links are followed. */
  stat(path: string, options: FileOptions): Promise<FileInfo>;
  /** Where a file goes that the user sends to `path`, and has named in full. */
  destination?(path: string): { path: string; isDevice: boolean };
  join(directory: string, name: string): string;
  list(path: string, options: FileOptions): AsyncIterable<FileInfo> | Iterable<FileInfo>;
  read(path: string, options: FileOptions): Promise<{ body: Bytes } | FileContent>;
  write(path: string, chunks: Bytes, options: WriteOptions & { isDevice?: boolean }): Promise<unknown>;
  makeDirectory(path: string, options: WriteOptions): Promise<{ created: boolean }>;
  makeLink(path: string, target: string, options: FileOptions): Promise<void>;
  setAttributes(path: string, options: WriteOptions): Promise<void>;
}

/** What is wrong with one file on this machine. */
export class LocalProblem extends Error {
  constructor(
    path: string,
    reason: string,
    readonly code?: string,
  ) {
    super(`${JSON.stringify(path)} ${reason}`);
  }
}

export function isMissing(error: unknown): boolean {
  return error instanceof LocalProblem ? error.code === 'ENOENT' : hasStatus(error, 404) && !error.step;
}

/** Whether the rest of a tree may still be copied. The gateway refuses only a path by the step `parse`. */
export function isOfOneFile(error: unknown): boolean {
  if (error instanceof LocalProblem) return true;
  return (
    hasStatus(error, 400, 403, 404, 409) && (!error.step || (error.step === 'parse' && error.status === 400))
  );
}
