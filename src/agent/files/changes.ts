import { chmodSync, mkdirSync, rmdirSync, symlinkSync, unlinkSync, utimesSync } from 'node:fs';
import { rename, unlink } from 'node:fs/promises';
import { leadsInside, namesDirectory } from '../../protocol/files.js';
import { yieldIfDue } from '../../support/time-slice.js';
import { stagingPath } from '../sync/disk.js';
import { Mounts } from '../sync/mounts.js';
import type { Handle } from './handle.js';
import { namesOf } from './list.js';
import { about, notAFile, Problem } from './problems.js';
import { checkConditions, type FileRequest } from './request.js';
import type { Tree } from './tree.js';
import { MAX_LEVELS, type Place } from './walk.js';

// Every change but a file's bytes.

/** With its parents. Tells whether it is new: one that exists keeps its mode. */
export function makeDirectory(tree: Tree, request: FileRequest<'mkdir'>): Promise<boolean> {
  return tree.change(request.path, 'follow', (place, begin) => {
    checkConditions(request, place.found?.stats);
    if (place.found?.stats.isDirectory()) return false;
    if (place.found) throw new Problem(409, 'exists, and is not a directory');
    begin();
    place.makeParents();
    mkdirSync(place.entry, request.mode);
    const made = place.directory.child(place.names.at(-1) ?? '');
    try {
      // The umask has had its say.
      if (made?.stats.isDirectory()) setMode(made, request.mode);
    } finally {
      made?.close();
    }
    return true;
  });
}

export function setAttributes(tree: Tree, request: FileRequest<'attributes'>): Promise<void> {
  return tree.change(request.path, 'follow', (place, begin) => {
    const found = changeable(request, place);
    if (!found.stats.isFile() && !found.stats.isDirectory()) throw notAFile(false);
    begin();
    if (request.modified) utimesSync(found.path, found.stats.atime, new Date(request.modified));
    setMode(found, request.mode);
  });
}

export function move(tree: Tree, request: FileRequest<'rename'>): Promise<void> {
  return tree.change(request.path, 'keep', async (from, begin) => {
    if (!changeable(request, from).stats.isDirectory() && namesDirectory(request.to))
      throw new Problem(409, `is not a directory, so it cannot become ${JSON.stringify(request.to)}`);
    const to = await about(request.to, async () => tree.find(request.to, 'keep'));
    try {
      const entry = await about(request.to, async () => {
        to.guard.checkChangeable(to.found?.stats);
        if (to.found && !request.replace) throw new Problem(409, 'already exists');
        return to.entry;
      });
      if (to.path.startsWith(`${from.path}/`)) throw new Problem(409, 'cannot be moved into itself');
      const source = from.entry;
      begin();
      await rename(source, entry);
    } finally {
      to.close();
    }
  });
}

/** It replaces a file or a link, as PUT does. */
export function makeLink(tree: Tree, request: FileRequest<'symlink'>): Promise<void> {
  return tree.change(request.path, 'keep', async (place, begin) => {
    checkConditions(request, place.found?.stats);
    place.guard.checkChangeable(place.found?.stats);
    if (place.found?.stats.isDirectory()) throw notAFile(true);
    if (!leadsInside(request.target, place.names.length - 1))
      throw new Problem(403, 'would be a link that is absolute, or may leave the working directory');
    begin();
    place.makeParents();
    const temporary = place.directory.at(stagingPath('.'));
    symlinkSync(request.target, temporary);
    await rename(temporary, place.entry).catch((error: unknown) => {
      unlinkSync(temporary);
      throw error;
    });
  });
}

export function remove(tree: Tree, request: FileRequest<'remove'>): Promise<void> {
  return tree.change(request.path, 'keep', async (place, begin) => {
    const found = changeable(request, place);
    const { entry } = place;
    const isTree = request.recursive && found.stats.isDirectory();
    const mount = isTree && new Mounts(tree.root).within(place.path);
    if (mount) throw new Problem(409, `cannot be removed, since ${JSON.stringify(mount)} is a mount point`);
    begin();
    if (isTree) await empty(found, place.names.length);
    if (found.stats.isDirectory()) rmdirSync(entry);
    else await unlink(entry);
  });
}

/** By descriptors, where `fs.rm` would follow a directory that has just become a link. */
async function empty(directory: Handle, level: number): Promise<void> {
  if (level > MAX_LEVELS) throw new Problem(409, 'is too deep to be removed');
  for (const name of namesOf(directory)) {
    const child = directory.child(name);
    if (!child) continue;
    try {
      if (child.stats.isDirectory()) await empty(child, level + 1);
      (child.stats.isDirectory() ? rmdirSync : unlinkSync)(directory.at(name));
    } finally {
      child.close();
    }
    await yieldIfDue();
  }
}

function changeable(request: FileRequest, { existing, guard }: Place): Handle {
  if (namesDirectory(request.path) && !existing.stats.isDirectory())
    throw new Problem(409, 'is not a directory');
  guard.checkChangeable(existing.stats);
  checkConditions(request, existing.stats);
  return existing;
}

/** A directory keeps its setgid bit, by which a volume's `fsGroup` passes to new files. */
function setMode({ path, stats }: Handle, mode: number | undefined): void {
  if (mode !== undefined) chmodSync(path, mode | (stats.isDirectory() ? Number(stats.mode) & 0o7000 : 0));
}
