import type { Stats } from 'node:fs';
import { chmod, lstat, mkdir, readdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join, relative } from 'node:path';
import { Refusal } from '../../contract/refusal.js';
import { openTo } from '../../protocol/sync-format.js';
import { overwrite, parentsOf, reasonFor, removeIfHollow, stagingIn, whyUnwritable } from './disk.js';
import type { Mounts } from './mounts.js';

export interface SyncedFile {
  readonly path: string;
  readonly content: string;
  /** The sender's permission bits. */
  readonly mode?: number | undefined;
}

/** All paths are normalized and relative. */
export interface Edit {
  readonly files: readonly SyncedFile[];
  readonly deletePaths: readonly string[];
  /** Files of an earlier sync, deleted only if they still are files in the tree. */
  readonly leftOut: readonly string[];
}

export interface Changes {
  readonly changed: string[];
  readonly deleted: string[];
}

/** The first part of a path that is not a plain directory, or its end. `stats` is absent if nothing is there. */
interface Found {
  readonly path: string;
  readonly stats: Stats | undefined;
}

type Write = SyncedFile & { readonly existing: Stats | undefined; readonly newDirectories: string[] };

/**
 * Checks everything, writes the new contents aside, and only then touches the tree, by renames.
 * No symbolic link is ever followed. `beforeChange` is told of the directories that will be made.
 */
export async function changeTree(
  mounts: Mounts,
  edit: Edit,
  beforeChange: (newDirectories: string[]) => void,
): Promise<Changes> {
  const { root } = mounts;
  checkOverlaps(edit);
  const deleted = await planDeletes(mounts, edit);
  const writes = await planWrites(mounts, edit.files, deleted);
  const changes = { changed: writes.map(({ path }) => path), deleted: [...deleted].sort() };
  if (writes.length + deleted.size === 0) return changes;

  const staging = new Staging(mounts);
  const drafts = new Map<string, string>();
  try {
    for (const { path, content, existing, mode = 0o777 } of writes) {
      if (mounts.files.has(path)) continue;
      const draft = await staging.nameFor(path);
      await writeFile(draft, content, { mode: 0o666 & openTo(mode) });
      if (existing?.isFile()) await chmod(draft, existing.mode & (~0o777 | openTo(mode)));
      drafts.set(path, draft);
    }
    const outermost = [...deleted].filter((path) => !isWithin(dirname(path), deleted));
    const unmovable = await moveAside(root, outermost, staging);
    beforeChange([...new Set(writes.flatMap(({ newDirectories }) => newDirectories))]);
    for (const path of unmovable) await rm(join(root, path), { recursive: true });
    for (const { path, content, existing } of writes) {
      const [draft, target] = [drafts.get(path), join(root, path)];
      if (existing?.isDirectory()) removeIfHollow(target);
      await mkdir(dirname(target), { recursive: true });
      await (draft ? rename(draft, target) : overwrite(target, Buffer.from(content)));
    }
  } catch (error) {
    if (error instanceof Refusal) throw error;
    throw new Refusal(409, 'parse', `a file ${reasonFor(error)}`);
  } finally {
    await staging.remove();
  }
  return changes;
}

/** A directory on each volume, for what is on its way in or out. */
class Staging {
  private readonly directories = new Map<string, string>();
  private names = 0;

  constructor(private readonly mounts: Mounts) {}

  async nameFor(path: string): Promise<string> {
    const volume = this.mounts.stagingFor(path);
    const directory = this.directories.get(volume) ?? stagingIn(volume);
    if (!this.directories.has(volume)) await mkdir(directory, 0o700);
    this.directories.set(volume, directory);
    return join(directory, `${this.names++}`);
  }

  async remove(): Promise<void> {
    for (const directory of this.directories.values())
      await rm(directory, { recursive: true }).catch(() => {});
  }
}

/**
 * Moves and does not remove, since a recursive delete can fail halfway. Overlayfs moves no directory of
 * the image, so those are checked throughout and given back. After an error, nothing has moved.
 */
async function moveAside(root: string, paths: readonly string[], staging: Staging): Promise<string[]> {
  const moved = new Map<string, string>();
  const unmovable: string[] = [];
  try {
    for (const path of paths) {
      const aside = await staging.nameFor(path);
      try {
        await rename(join(root, path), aside);
        moved.set(path, aside);
      } catch (error) {
        if ((error as NodeJS.ErrnoException).code !== 'EXDEV') throw error;
        await checkRemovable(root, path);
        unmovable.push(path);
      }
    }
    return unmovable;
  } catch (error) {
    for (const [path, aside] of moved) await rename(aside, join(root, path));
    throw error;
  }
}

async function checkRemovable(root: string, path: string): Promise<void> {
  if (!(await lstat(join(root, path))).isDirectory()) return;
  checkWritable('deletePaths', path, join(root, path));
  for (const entry of await readdir(join(root, path), { withFileTypes: true }))
    if (entry.isDirectory()) await checkRemovable(root, join(path, entry.name));
}

function checkOverlaps({ files, deletePaths }: Edit): void {
  const paths = new Set<string>();
  for (const [index, { path }] of files.entries()) {
    if (paths.has(path)) throw refuse(400, `files[${index}].path`, path, 'is listed twice');
    paths.add(path);
  }
  for (const [index, { path }] of files.entries()) {
    if (isWithin(dirname(path), paths))
      throw refuse(400, `files[${index}].path`, path, 'lies below another of the files');
  }
  for (const [index, path] of deletePaths.entries()) {
    if (paths.has(path)) throw refuse(400, `deletePaths[${index}]`, path, 'is also among the files');
  }
}

async function planDeletes(mounts: Mounts, { deletePaths, leftOut }: Edit): Promise<Set<string>> {
  const { root } = mounts;
  const deleted = new Set<string>();
  for (const [index, path] of deletePaths.entries()) {
    const found = await find(root, path);
    if (found.path !== path && found.stats?.isSymbolicLink()) {
      throw refuse(400, `deletePaths[${index}]`, path, 'goes through a symbolic link');
    }
    if (found.path === path && found.stats) deleted.add(path);
  }
  for (const path of leftOut) {
    const found = await find(root, path);
    if (found.path === path && found.stats?.isFile() && !mounts.files.has(path)) deleted.add(path);
  }
  for (const path of deleted) await checkMovable(mounts, 'deletePaths', path);
  return deleted;
}

async function planWrites(
  mounts: Mounts,
  files: readonly SyncedFile[],
  deleted: ReadonlySet<string>,
): Promise<Write[]> {
  const { root } = mounts;
  const writes: Write[] = [];
  for (const [index, file] of files.entries()) {
    const name = `files[${index}].path`;
    const found = await find(root, file.path);
    const existing = isWithin(found.path, deleted) ? undefined : found.stats;
    if (existing?.isSymbolicLink()) throw refuse(400, name, file.path, 'goes through a symbolic link');
    if (existing && found.path !== file.path)
      throw refuse(409, name, file.path, `lies below the file "${found.path}"`);
    if (existing?.isDirectory() && !(await isEmptiedBy(root, file.path, deleted))) {
      throw refuse(409, name, file.path, 'is a directory');
    }
    if (existing?.isFile() && (await holds(join(root, file.path), existing, file))) continue;
    if (mounts.files.has(file.path)) checkWritable(name, file.path, join(root, file.path));
    else await checkMovable(mounts, name, found.path);
    const isNew = (parent: string): boolean =>
      parent.length >= found.path.length || isWithin(parent, deleted);
    writes.push({ ...file, existing, newDirectories: parentsOf(file.path).filter(isNew) });
  }
  return writes;
}

async function find(root: string, whole: string): Promise<Found> {
  let path = '';
  for (const name of whole.split('/')) {
    path = join(path, name);
    const stats = await lstat(join(root, path)).catch(() => undefined);
    if (path === whole || !stats?.isDirectory()) return { path, stats };
  }
  return { path, stats: undefined };
}

/** Whether `path`, or a directory above it, is one of `paths`. */
export function isWithin(path: string, paths: ReadonlySet<string>): boolean {
  return path !== '.' && (paths.has(path) || isWithin(dirname(path), paths));
}

async function isEmptiedBy(root: string, directory: string, deleted: ReadonlySet<string>): Promise<boolean> {
  const entries = await readdir(join(root, directory), { recursive: true, withFileTypes: true });
  return entries.every(
    (entry) => entry.isDirectory() || isWithin(relative(root, join(entry.parentPath, entry.name)), deleted),
  );
}

async function holds(file: string, stats: Stats, { content, mode = 0o777 }: SyncedFile): Promise<boolean> {
  const bytes = Buffer.from(content);
  return (
    stats.size === bytes.length &&
    (stats.mode & 0o777 & ~openTo(mode)) === 0 &&
    (await readFile(file).then(
      (old) => old.equals(bytes),
      () => false,
    ))
  );
}

/** Whether a rename can put something at `path`, or take away what is there. */
async function checkMovable(mounts: Mounts, name: string, path: string): Promise<void> {
  const mount = mounts.within(path);
  if (mount) throw refuse(409, name, mount, 'is a mount point, so it cannot be removed');
  const target = join(mounts.root, path);
  checkWritable(name, path, dirname(target));
  if ((await lstat(target).catch(() => undefined))?.isDirectory()) checkWritable(name, path, target);
}

function checkWritable(name: string, path: string, place: string): void {
  const reason = whyUnwritable(place);
  if (reason) throw refuse(409, name, path, reason);
}

function refuse(code: 400 | 409, name: string, path: string, problem: string): Refusal {
  return new Refusal(code, 'parse', `${name}: "${path}" ${problem}`);
}
