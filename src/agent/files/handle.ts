import { type BigIntStats, closeSync, constants, fstatSync, lstatSync, openSync } from 'node:fs';

/** Linux's flag for a descriptor that only names a file. It needs no permission, and wakes no FIFO or device. */
const O_PATH = 0o10000000;
export const HAS_DESCRIPTORS = process.platform === 'linux';

/** A name or a path with one character for each byte, since what is on a disk need not be UTF-8. */
export type Bytes = string;

export const bytesOf = (text: string): Bytes => Buffer.from(text).toString('latin1');
export const bufferOf = (bytes: Bytes): Buffer => Buffer.from(bytes, 'latin1');

export const idOf = ({ dev, ino }: BigIntStats): string => `${dev}:${ino}`;

/** One file, directory or link. On Linux it stays that one, whatever becomes of its name. */
export class Handle {
  private constructor(
    /** For system calls. */
    readonly path: Buffer,
    readonly stats: BigIntStats,
    private descriptor?: number,
  ) {}

  /** Follows no link at the end of `path`. Undefined if nothing is there. */
  static open(path: Buffer): Handle | undefined {
    try {
      if (!HAS_DESCRIPTORS) return new Handle(path, lstatSync(path, { bigint: true }));
      const descriptor = openSync(path, O_PATH | constants.O_NOFOLLOW);
      const stats = fstatSync(descriptor, { bigint: true });
      return new Handle(Buffer.from(`/proc/self/fd/${descriptor}`), stats, descriptor);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === 'ENOENT') return undefined;
      throw error;
    }
  }

  /** The path of a name in this directory. */
  at(name: Bytes): Buffer {
    return Buffer.concat([this.path, bufferOf(`/${name}`)]);
  }

  child(name: Bytes): Handle | undefined {
    return Handle.open(this.at(name));
  }

  close(): void {
    if (this.descriptor !== undefined) closeSync(this.descriptor);
    this.descriptor = undefined;
  }
}
