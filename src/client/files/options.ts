import type { Readable } from 'node:stream';

export interface FileOptions {
  readonly signal?: AbortSignal | undefined;
}

export interface ReadOptions extends FileOptions {
  readonly start?: number | undefined;
  /** The last byte to read, as in `fs.createReadStream`. */
  readonly end?: number | undefined;
}

export interface FileContent {
  /** Read it to its end, or destroy it. It resumes after a cut, and fails if the file changes. */
  readonly body: Readable;
  /** Of the whole file. */
  readonly size: number;
  readonly etag: string;
}

export interface WriteOptions extends FileOptions {
  /** Default: that of the file which it replaces. */
  readonly mode?: number | undefined;
  /** Writes only if the file still has this ETag. Otherwise the status is 412. */
  readonly ifMatch?: string | undefined;
  /** With `*`, writes only if there is no such file. */
  readonly ifNoneMatch?: string | undefined;
}

export interface CopyProgress {
  readonly copiedBytes: number;
  /** Absent for a tree. */
  readonly totalBytes: number | undefined;
  readonly copiedFiles: number;
}

export interface CopyOptions extends FileOptions {
  readonly onProgress?: ((progress: CopyProgress) => void) | undefined;
  /** Told of each part of a tree that is not copied, and if there are other replicas. */
  readonly onWarning?: ((message: string) => void) | undefined;
}
