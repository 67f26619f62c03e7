import { isUtf8 } from 'node:buffer';
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { clock } from '../../support/clock.js';
import { hasStatus } from '../errors.js';
import type { LocalFile } from './local-tree.js';
import type { Remote, SyncAnswer } from './remote.js';

// For an agent or a Template that has no manifest: the whole tree, as text, in one request.

const MAX_BYTES = 16 * 1024 * 1024;
/** Faros' agent refuses a tree that has one of these. */
const RESERVED = /^(?:.*?\/)??(?:node_modules|\.assistant-snapshots)(?=\/|$)/is;
const WHY = 'a sync without a manifest';

export interface TextTree {
  readonly files: readonly { readonly path: string; readonly content: string; readonly mode?: number }[];
  readonly sourceDigest: string;
  readonly skipped: readonly string[];
}

/** Leaves out, and names, what this way cannot carry. */
export function readAsText(
  root: string,
  local: readonly LocalFile[],
  warn: (message: string) => void,
  carriesModes: boolean,
): TextTree {
  const files: TextTree['files'][number][] = [];
  const skipped: string[] = [];
  const hash = createHash('sha256');
  let total = 0;
  // Byte order, which is not the order of JavaScript's strings.
  const sorted = local.toSorted((a, b) => Buffer.from(a.path).compare(Buffer.from(b.path)));
  for (const { path, size, executable, mode = 0o777 } of sorted) {
    const [reserved] = RESERVED.exec(path) ?? [];
    if (reserved || size > MAX_BYTES) {
      warn(`skipped ${reserved ?? path}: ${WHY} cannot carry ${reserved ? 'that name' : 'over 16 MiB'}`);
      skipped.push(path);
      continue;
    }
    const bytes = readFileSync(`${root}/${path}`);
    if (!isUtf8(bytes) || bytes.includes(0)) {
      warn(`skipped ${path}: ${WHY} carries only UTF-8 text`);
      skipped.push(path);
      continue;
    }
    if (executable) warn(`${path} is sent without its executable bit, which ${WHY} cannot carry`);
    const isPrivate = (mode & 0o044) !== 0o044;
    if (isPrivate && !carriesModes)
      warn(`${path} is sent without its private mode, which ${WHY} cannot carry`);
    total += bytes.length;
    if (total > MAX_BYTES) throw tooLarge(local);
    files.push({ path, content: bytes.toString(), ...(isPrivate && carriesModes && { mode }) });
    hash.update(path).update('\0').update(bytes).update('\0');
  }
  return { files, sourceDigest: hash.digest('hex'), skipped };
}

/** `more` holds the request's other fields. */
export async function sendWholeTree(
  remote: Remote,
  { files, sourceDigest }: TextTree,
  more: object,
): Promise<SyncAnswer> {
  const send = async (sourceRevision: number): Promise<SyncAnswer> => {
    const json = JSON.stringify({ files, sourceDigest, sourceRevision, ...more });
    if (Buffer.byteLength(json) <= MAX_BYTES) return remote.post(json);
    throw tooLarge(files.map(({ path, content }) => ({ path, size: content.length })));
  };
  return send((await remote.revisionIfAllowed()) + 1).catch((error: unknown) => {
    if (!hasStatus(error, 409) || !/revision/i.test(error.message)) throw error;
    // The agent is further on than was reported. Sluice's says how far; for Faros', the time is high enough.
    const [, newest] = /^sourceRevision: \D*(\d+)/.exec(error.message) ?? [];
    return send(newest ? Number(newest) + 1 : clock.wallTime());
  });
}

function tooLarge(files: readonly Pick<LocalFile, 'path' | 'size'>[]): Error {
  const largest = files.filter(({ size }) => size <= MAX_BYTES).sort((a, b) => b.size - a.size);
  const names = largest.slice(0, 3).map(({ path }) => path);
  return new Error(
    `the tree is over the 16 MiB that ${WHY} can carry; list files in .sluiceignore (the largest are ${names.join(', ')}), or use \`sluice agent\` with GET on the "sync" verb`,
  );
}
