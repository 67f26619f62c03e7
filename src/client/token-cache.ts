import { randomUUID } from 'node:crypto';
import { constants } from 'node:fs';
import { lstat, mkdir, open, readdir, rename, rm, writeFile } from 'node:fs/promises';
import { isAbsolute, join } from 'node:path';
import { sha256 } from '../contract/caller.js';
import { field, jsonIn } from '../contract/dot-path.js';
import { clock } from '../support/clock.js';

// What one command leaves for the next. Each entry is a file that is replaced whole, so no lock is needed.
// The cache only saves requests, so whatever goes wrong with it counts as a miss.

export const MAX_KEEP_MS = 300_000;
const MAX_ENTRY_BYTES = 1024 * 1024;
const FILE_NAME = /^[\da-f]{64}\.json/;

export interface Entry {
  /** In milliseconds since the epoch. */
  readonly until: number;
}

/** A key may hold a credential, so only its hash is written. */
export function keyOf(...parts: unknown[]): string {
  return sha256(JSON.stringify(parts));
}

/** Only its `until` has been checked. */
export async function readEntry(key: string): Promise<Entry | undefined> {
  const entry = jsonIn((await inFolder((folder) => readPrivate(join(folder, `${key}.json`)))) ?? '');
  const until = field(entry, 'until');
  const left = typeof until === 'number' ? until - clock.wallTime() : 0;
  return left > 0 && left <= MAX_KEEP_MS ? (entry as Entry) : undefined;
}

export async function writeEntry(key: string, entry: Entry): Promise<void> {
  await inFolder(async (folder) => {
    await mkdir(folder, { recursive: true, mode: 0o700 });
    const file = join(folder, `${key}.json`);
    const draft = `${file}.${randomUUID()}`;
    try {
      await writeFile(draft, JSON.stringify(entry), { mode: 0o600, flag: 'wx' });
      await rename(draft, file);
    } finally {
      await rm(draft, { force: true });
    }
    await removeOld(folder);
  });
}

export async function removeEntry(key: string): Promise<void> {
  await inFolder((folder) => rm(join(folder, `${key}.json`), { force: true }));
}

async function inFolder<Result>(task: (folder: string) => Promise<Result>): Promise<Result | undefined> {
  const { XDG_CACHE_HOME, LOCALAPPDATA, HOME } = process.env;
  const base = [XDG_CACHE_HOME, LOCALAPPDATA, HOME && join(HOME, '.cache')].find(
    (path) => path && isAbsolute(path),
  );
  return base ? task(join(base, 'sluice', 'tokens')).catch(() => undefined) : undefined;
}

/** An entry says where calls go, so one that anyone else could have written is not believed. */
async function readPrivate(path: string): Promise<string | undefined> {
  const file = await open(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
  try {
    const stats = await file.stat();
    const isPrivate = !process.getuid || (stats.uid === process.getuid() && (stats.mode & 0o077) === 0);
    return isPrivate && stats.isFile() && stats.size <= MAX_ENTRY_BYTES
      ? await file.readFile('utf8')
      : undefined;
  } finally {
    await file.close();
  }
}

async function removeOld(folder: string): Promise<void> {
  for (const name of (await readdir(folder)).filter((name) => FILE_NAME.test(name))) {
    const path = join(folder, name);
    if ((await lstat(path)).mtimeMs < clock.wallTime() - MAX_KEEP_MS) await rm(path, { force: true });
  }
}
