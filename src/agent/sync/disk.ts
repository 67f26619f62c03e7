import { randomUUID } from 'node:crypto';
import {
  accessSync,
  closeSync,
  constants,
  ftruncateSync,
  lstatSync,
  openSync,
  readdirSync,
  writeFileSync,
} from 'node:fs';
import { lstat, readdir, rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { fileChunks } from '../../protocol/sync-format.js';
import { yieldIfDue } from '../../support/time-slice.js';

const STAGING_NAME = /^\.sluice-sync-[0-9a-f-]{36}$/;
/** How this agent's temporary names start. */
const OWN_STAGING = `.sluice-sync-${randomUUID().slice(0, 8)}`;
const WRITE_FLAGS = constants.O_WRONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;

const CAUSES: Readonly<Record<string, string>> = {
  EROFS: 'is on a read-only file system; mount a writable volume there, or turn off readOnlyRootFilesystem',
  EACCES: `is where the agent cannot write; give its user (${process.getuid?.()}) that directory, or set fsGroup`,
  ENOSPC: 'does not fit, since the disk is full',
  EBUSY: 'is a mount point, so it cannot be removed',
};

/** Why one file is left as it is. */
export class FileRefusal extends Error {
  constructor(
    path: string,
    readonly reason: string,
    readonly code: 400 | 409 = 409,
  ) {
    super(`"${path}" ${reason}`);
  }
}

/** The cause and the fix, reading on from a path. It throws any error but a failed system call. */
export function reasonFor(error: unknown): string {
  const { syscall, code = '' } = error as NodeJS.ErrnoException;
  if (!syscall) throw error;
  return CAUSES[code] ?? `cannot be changed (${code})`;
}

export function whyUnwritable(path: string): string | undefined {
  try {
    // Without the slash, a directory that may not be entered would pass.
    accessSync(lstatSync(path).isDirectory() ? `${path}/.` : path, constants.W_OK);
    return undefined;
  } catch (error) {
    return reasonFor(error);
  }
}

/** A new name for a temporary file or directory. */
export const stagingPath = (directory: string): string =>
  join(directory, OWN_STAGING + randomUUID().slice(8));

/** Removes the temporary files of an earlier agent. */
export async function removeStaging(directory: string): Promise<void> {
  for (const name of await readdir(directory).catch(() => []))
    if (STAGING_NAME.test(name) && !name.startsWith(OWN_STAGING))
      await rm(join(directory, name), { recursive: true }).catch(() => {});
}

/** Never creates the file, nor follows a link to it. */
export function append(path: string, data: Uint8Array | string): void {
  const file = openSync(path, WRITE_FLAGS | constants.O_APPEND);
  try {
    writeFileSync(file, data);
  } finally {
    closeSync(file);
  }
}

/** Writes a mounted file in place, with bytes or with the contents of the file `source`. */
export async function overwrite(target: string, source: Uint8Array | string): Promise<void> {
  const file = openSync(target, WRITE_FLAGS);
  try {
    let length = 0;
    for (const chunk of typeof source === 'string' ? fileChunks(source) : [source]) {
      writeFileSync(file, chunk);
      length += chunk.length;
      await yieldIfDue();
    }
    ftruncateSync(file, length);
  } finally {
    closeSync(file);
  }
}

/** The directories from `top` down, parents first, if they hold no file but those within `deleted`. */
export function emptyTree(
  root: string,
  top: string,
  deleted: ReadonlySet<string> = new Set(),
): string[] | undefined {
  const directories = [top];
  for (const directory of directories) {
    for (const entry of readdirSync(join(root, directory), { withFileTypes: true })) {
      const path = join(directory, entry.name);
      if (isWithin(path, deleted)) continue;
      if (!entry.isDirectory()) return undefined;
      directories.push(path);
    }
  }
  return directories;
}

/** Refuses a directory that a recursive delete would leave half done. */
export async function checkRemovable(root: string, path: string): Promise<void> {
  if (!(await lstat(join(root, path))).isDirectory()) return;
  checkWritable(path, join(root, path));
  for (const entry of await readdir(join(root, path), { withFileTypes: true }))
    if (entry.isDirectory()) await checkRemovable(root, join(path, entry.name));
}

/** Refuses `path` if the agent cannot write to `place`. */
export function checkWritable(path: string, place: string): void {
  const reason = whyUnwritable(place);
  if (reason) throw new FileRefusal(path, reason);
}

/** Whether `path`, or a directory above it, is one of `paths`. */
export function isWithin(path: string, paths: ReadonlySet<string>): boolean {
  return path !== '.' && (paths.has(path) || isWithin(dirname(path), paths));
}
