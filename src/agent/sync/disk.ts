import { randomUUID } from 'node:crypto';
import {
  accessSync,
  closeSync,
  constants,
  ftruncateSync,
  lstatSync,
  openSync,
  readdirSync,
  readSync,
  rmdirSync,
  writeFileSync,
} from 'node:fs';
import { readdir, rm, rmdir } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { yieldIfDue } from '../../support/time-slice.js';

// What both kinds of sync do to the disk.

const STAGING_NAME = /^\.sluice-sync-[0-9a-f-]{36}$/;
const COPY_BYTES = 1024 * 1024;

const CAUSES: Readonly<Record<string, string>> = {
  EROFS: 'is on a read-only file system; mount a writable volume there, or turn off readOnlyRootFilesystem',
  EACCES: `is where the agent cannot write; give its user (${process.getuid?.()}) that directory, or set fsGroup`,
  ENOSPC: 'does not fit, since the disk is full',
  EBUSY: 'is a mount point, so it cannot be removed',
};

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

/** A new name, under which to prepare something. */
export const stagingIn = (directory: string): string => join(directory, `.sluice-sync-${randomUUID()}`);

/** Removes what an earlier agent was preparing. */
export async function removeUnfinished(directory: string): Promise<void> {
  for (const name of await readdir(directory).catch(() => []))
    if (STAGING_NAME.test(name)) await rm(join(directory, name), { recursive: true }).catch(() => {});
}

/** Writes a mounted file in place, with bytes or with the contents of the file `source`. */
export async function overwrite(target: string, source: Uint8Array | string): Promise<void> {
  const file = openSync(target, constants.O_WRONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
  try {
    let length = 0;
    for (const chunk of typeof source === 'string' ? chunksOf(source) : [source]) {
      writeFileSync(file, chunk);
      length += chunk.length;
      await yieldIfDue();
    }
    ftruncateSync(file, length);
  } finally {
    closeSync(file);
  }
}

function* chunksOf(path: string): Generator<Uint8Array> {
  const buffer = Buffer.allocUnsafe(COPY_BYTES);
  const file = openSync(path, 'r');
  try {
    for (let length = readSync(file, buffer); length > 0; length = readSync(file, buffer))
      yield buffer.subarray(0, length);
  } finally {
    closeSync(file);
  }
}

/** Removes a directory that holds only directories, and tells whether it was one. */
export function removeIfHollow(directory: string): boolean {
  const found = [directory];
  for (const path of found) {
    for (const entry of readdirSync(path, { withFileTypes: true })) {
      if (!entry.isDirectory()) return false;
      found.push(join(path, entry.name));
    }
  }
  for (const path of found.reverse()) rmdirSync(path);
  return true;
}

/** Removes the directories that deleting `deleted` has left empty, if they may go, and gives their paths. */
export async function removeEmptied(
  root: string,
  deleted: readonly string[],
  mayGo: (directory: string) => boolean,
): Promise<string[]> {
  const parents = [...new Set(deleted.flatMap(parentsOf))].filter(mayGo);
  const removed: string[] = [];
  for (const path of parents.sort((a, b) => b.length - a.length)) {
    await rmdir(join(root, path)).then(
      () => removed.push(path),
      () => {},
    );
  }
  return removed;
}

export function parentsOf(path: string): string[] {
  const parent = dirname(path);
  return parent === '.' ? [] : [parent, ...parentsOf(parent)];
}
