import { lstatSync, readdirSync, type Stats, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { isAgentsOwn, isExecutable, MAX_SYNCED_FILES } from '../../protocol/sync-format.js';
import { clock } from '../../support/clock.js';
import { yieldIfDue } from '../../support/time-slice.js';
import { IGNORE_FILES, Selection } from './selection.js';

/** The coarsest clock of a file system. A file younger than this could change again and keep its times. */
const TIME_RESOLUTION_MS = 2000;

export interface LocalFile {
  /** Relative, with `/` on every platform. */
  readonly path: string;
  readonly size: number;
  readonly executable: boolean;
  /** Absent on Windows, which has no such bits. */
  readonly mode: number | undefined;
  /** Changes whenever the file does. Absent where that is not certain. */
  readonly stamp: string | undefined;
}

export interface LocalTree {
  readonly root: string;
  readonly files: readonly LocalFile[];
  /** Whether a path that is not among the files is ignored or skipped, rather than gone. */
  excludes(path: string): boolean;
}

export interface ScanHooks {
  onWarning(message: string): void;
  /** Called before the directory is read, so that a watch misses nothing. */
  onDirectory?(directory: string, isRelevant: (name: string) => boolean): void;
}

export const versionOf = ({ ino, mtimeMs, ctimeMs }: Stats): string => `${ino} ${mtimeMs} ${ctimeMs}`;

/** Whether a path was removed, or replaced by something else, since it was listed. */
export const hasVanished = (error: unknown): boolean =>
  ['ENOENT', 'ENOTDIR', 'EISDIR', 'ELOOP'].includes((error as NodeJS.ErrnoException).code ?? '');

/** Lists the files to send. What cannot be read is an error, since leaving it out would delete it in the workload. */
export async function scan(root: string, hooks: ScanHooks): Promise<LocalTree> {
  if (!statSync(root, { throwIfNoEntry: false })?.isDirectory())
    throw new Error(`${root} is not a directory`);
  const files: LocalFile[] = [];
  const settledBefore = clock.wallTime() - TIME_RESOLUTION_MS;

  const addFile = (path: string): void => {
    const stats = lstatSync(`${root}/${path}`, { throwIfNoEntry: false });
    if (!stats && path.includes('\ufffd')) hooks.onWarning(`skipped ${path}: its name is not UTF-8`);
    if (!stats?.isFile()) return;
    const stamp = stats.ctimeMs < settledBefore ? versionOf(stats) : undefined;
    const mode = process.platform === 'win32' ? undefined : stats.mode & 0o777;
    files.push({ path, size: stats.size, executable: isExecutable(stats.mode), mode, stamp });
    if (files.length > MAX_SYNCED_FILES)
      throw new Error(`${root} has over ${MAX_SYNCED_FILES} files; list some in .sluiceignore`);
  };

  const selections = new Map<string, Selection>();
  const skipped = new Set<string>();

  const visit = async (directory: string, outer: Selection): Promise<void> => {
    let selection = outer;
    const isReserved = (name: string): boolean =>
      name.toLowerCase() === '.git' || isAgentsOwn(directory + name);
    hooks.onDirectory?.(
      join(root, directory),
      (name) =>
        IGNORE_FILES.includes(name) ||
        (!isReserved(name) && (selection.wouldSend(directory + name) || selection.enters(directory + name))),
    );
    const entries = readdirSync(join(root, directory), { withFileTypes: true });
    selection = await outer.inside(
      directory,
      entries.map(({ name }) => name),
    );
    selections.set(directory.slice(0, -1) || '.', selection);

    for (const entry of entries) {
      const path = directory + entry.name;
      if (isReserved(entry.name)) {
        skipped.add(path);
      } else if (entry.isDirectory()) {
        if (selection.enters(path)) await visit(`${path}/`, selection);
      } else if (entry.isFile() && selection.sends(path)) {
        addFile(path);
      } else {
        skipped.add(path);
        // Git lists no sockets or pipes.
        if (!entry.isFile() && selection.wouldSend(path))
          hooks.onWarning(
            `skipped ${path}: it is ${entry.isSymbolicLink() ? 'a symbolic link' : 'not a regular file'}`,
          );
      }
    }
    await yieldIfDue();
  };

  const above = await Selection.above(root);
  await visit('', above);
  if (files.length === 0 && above.ignoresRoot)
    throw new Error(`git ignores ${root}; to send it, name it after a "!" in a .sluiceignore above it`);

  const excludes = (path: string, at = path): boolean => {
    const selection = selections.get(dirname(at));
    return selection ? skipped.has(at) || !selection.wouldSend(path) : excludes(path, dirname(at));
  };
  return { root, files, excludes: (path) => excludes(path) };
}
