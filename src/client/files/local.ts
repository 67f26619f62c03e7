import { randomUUID } from 'node:crypto';
import * as fs from 'node:fs';
import { rename } from 'node:fs/promises';
import { dirname, sep } from 'node:path';
import type { FileInfo } from '../../protocol/files.js';
import { openTo } from '../../protocol/sync-format.js';
import { describeFile, FileChanged, unchangedChunks } from '../../support/file-bytes.js';
import { yieldIfDue } from '../../support/time-slice.js';
import { type Bytes, LocalProblem, type Side } from './side.js';

/** Windows reads these as another path, a stream or a device. */
const NOT_A_NAME_ON_WINDOWS = /[\\:]|[. ]$|^(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$)/i;
const STDOUT = '/dev/stdout';

/**
 * The caller's machine. Below the destination it follows no link: a directory must be a real one, and a file or a link
 * takes its place by a rename, which replaces a link and fails on a directory. A mode is the workload's word, so the umask
 * narrows it.
 */
export const localSide: Side = {
  stat: (path) =>
    about(path, () => describeFile(Buffer.of(), fs.statSync(path, { bigint: true }), () => Buffer.of())),

  destination(path) {
    const stats = fs.statSync(path, { throwIfNoEntry: false });
    if (!stats?.isFile() || path === STDOUT) return { path, isDevice: stats !== undefined };
    return { path: fs.realpathSync.native(path), isDevice: false };
  },

  join(directory, name) {
    if (process.platform === 'win32' && NOT_A_NAME_ON_WINDOWS.test(name))
      throw new LocalProblem(name, 'cannot name a file on Windows');
    // Not `path.join`, which would cancel a `..` of the user's against a link.
    return directory.endsWith(sep) ? directory + name : directory + sep + name;
  },

  async *list(path) {
    const directory = await about(path, () => fs.opendirSync(path, { encoding: 'latin1' }));
    try {
      for (let entry = directory.readSync(); entry; entry = directory.readSync()) {
        const name = Buffer.from(entry.name, 'latin1');
        const info = await about(path, () => infoAt(Buffer.concat([Buffer.from(path + sep), name]), name));
        if (info) yield info;
      }
    } finally {
      directory.closeSync();
    }
  },

  read: async (path) => ({ body: chunksOf(path) }),

  write: (path, chunks, { mode = 0o666, isDevice }) =>
    about(path, () => {
      // Opened anew, a file that the shell has redirected to would lose what it holds.
      if (path === STDOUT && fs.fstatSync(1).isFile()) return writeAll(1, chunks);
      if (isDevice) return fill(fs.openSync(path, 'w'), chunks);
      const old = fs.lstatSync(path, { throwIfNoEntry: false });
      const allowed = old?.isFile() ? mode & openTo(old.mode) : mode;
      return replace(path, (temporary) => fill(fs.openSync(temporary, 'wx', allowed), chunks));
    }),

  makeDirectory: (path, { mode }) =>
    about(path, () => {
      const created = !fs.lstatSync(path, { throwIfNoEntry: false });
      if (created) fs.mkdirSync(path, { mode, recursive: true });
      // Only now, since a link of the same name may just have landed, which `mkdir` would accept.
      if (!fs.lstatSync(path).isDirectory()) throw new LocalProblem(path, 'exists, and is not a directory');
      return { created };
    }),

  makeLink: (path, target) =>
    about(path, () => replace(path, (temporary) => fs.symlinkSync(target, temporary))),

  setAttributes: (path, { mode = 0o700 }) =>
    about(path, () => fs.chmodSync(path, fs.statSync(path).mode & (mode | 0o7000))),
};

function infoAt(path: Buffer, name: Buffer): FileInfo | undefined {
  const stats = fs.lstatSync(path, { bigint: true, throwIfNoEntry: false });
  return stats && describeFile(name, stats, () => fs.readlinkSync(path, 'buffer'));
}

async function* chunksOf(path: string): AsyncGenerator<Buffer> {
  const file = await about(path, () => fs.openSync(path, fs.constants.O_RDONLY | fs.constants.O_NONBLOCK));
  try {
    const stats = fs.fstatSync(file, { bigint: true });
    if (!stats.isFile()) throw new FileChanged();
    for (const chunk of unchangedChunks(file, stats)) {
      yield chunk;
      await yieldIfDue();
    }
    // A file of /proc has the size 0, whatever it holds.
    if (fs.readSync(file, Buffer.of(0), 0, 1, stats.size) > 0) throw new FileChanged();
  } catch (error) {
    throw problemOf(path, error);
  } finally {
    fs.closeSync(file);
  }
}

async function writeAll(file: number, chunks: Bytes): Promise<void> {
  for await (const chunk of chunks) fs.writeFileSync(file, chunk);
}

async function fill(file: number, chunks: Bytes): Promise<void> {
  try {
    await writeAll(file, chunks);
  } finally {
    fs.closeSync(file);
  }
}

/** Whole or not at all. */
async function replace(path: string, make: (temporary: string) => void | Promise<void>): Promise<void> {
  const temporary = `${dirname(path)}${sep}.sluice-cp-${randomUUID()}`;
  try {
    await make(temporary);
    await rename(temporary, path);
  } catch (error) {
    fs.rmSync(temporary, { force: true });
    throw error;
  }
}

async function about<Result>(path: string, task: () => Result | Promise<Result>): Promise<Result> {
  try {
    return await task();
  } catch (error) {
    throw problemOf(path, error);
  }
}

/** A system call's own message could name the temporary file. */
function problemOf(path: string, error: unknown): unknown {
  if (error instanceof FileChanged) return new LocalProblem(path, error.message);
  const { syscall, code, message } = error as NodeJS.ErrnoException;
  return syscall
    ? new LocalProblem(path, `on this machine: ${message.replace(/^\w+: |, .*$/gs, '')}`, code)
    : error;
}
