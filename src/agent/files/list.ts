import { type BigIntStats, lstatSync, opendirSync, readlinkSync } from 'node:fs';
import { type DirectoryPage, type FileInfo, MAX_PAGE_BYTES } from '../../protocol/files.js';
import { describeFile } from '../../support/file-bytes.js';
import { yieldIfDue } from '../../support/time-slice.js';
import { type Bytes, bufferOf, type Handle } from './handle.js';
import { etagOf, type FileRequest } from './request.js';
import type { Place } from './walk.js';

export function infoOf(directory: Handle, name: Bytes, stats: BigIntStats): FileInfo {
  const info = describeFile(bufferOf(name), stats, () => readlinkSync(directory.at(name), 'buffer'));
  return info.type === 'file' ? { ...info, etag: etagOf(stats) } : info;
}

export function* namesOf(directory: Handle): Generator<Bytes> {
  const reader = opendirSync(directory.path, { encoding: 'latin1', bufferSize: 256 });
  try {
    for (let entry = reader.readSync(); entry; entry = reader.readSync()) yield entry.name;
  } finally {
    reader.closeSync();
  }
}

/** In byte order. A page starts after a name, so the agent keeps nothing between pages, and none repeats an entry. */
export async function listPage(
  { existing: directory, guard }: Place,
  request: FileRequest<'read'>,
): Promise<DirectoryPage> {
  const after = Buffer.from(request.continue, 'base64url').toString('latin1');
  const names = await firstNames(directory, after, request.limit + 1);
  const entries: FileInfo[] = [];
  let bytes = 0;
  for (const [index, name] of names.entries()) {
    if (index === request.limit || bytes > MAX_PAGE_BYTES)
      return { entries, continue: bufferOf(names[index - 1] as Bytes).toString('base64url') };
    const stats = lstatSync(directory.at(name), { bigint: true, throwIfNoEntry: false });
    if (!stats || guard.hides(directory.stats, name, stats)) continue;
    entries.push(infoOf(directory, name, stats));
    bytes += Buffer.byteLength(JSON.stringify(entries.at(-1)));
    await yieldIfDue();
  }
  return { entries };
}

/** It holds at most twice `count` names. */
async function firstNames(directory: Handle, after: Bytes, count: number): Promise<Bytes[]> {
  let names: Bytes[] = [];
  let last: Bytes | undefined;
  let seen = 0;
  for (const name of namesOf(directory)) {
    if (name > after && (last === undefined || name < last) && names.push(name) === 2 * count) {
      names = names.sort().slice(0, count);
      last = names.at(-1);
    }
    if (++seen % 256 === 0) await yieldIfDue();
  }
  return names.sort().slice(0, count);
}
