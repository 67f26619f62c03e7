import { Refusal, type RefusalCode } from '../../contract/refusal.js';
import { FileChanged } from '../../support/file-bytes.js';
import { reasonFor } from '../sync/disk.js';

/** Why a call on a path is refused. The message reads on from that path. */
export class Problem extends Error {
  constructor(
    readonly status: RefusalCode,
    reason: string,
  ) {
    super(reason);
  }
}

export const missing = (): Problem => new Problem(404, 'does not exist');
export const notAFile = (isDirectory: boolean): Problem =>
  new Problem(409, isDirectory ? 'is a directory' : 'is not a regular file');

const DENIED = [403, `is closed to the agent's user (${process.getuid?.()})`] as const;
const BY_CODE: Readonly<Record<string, readonly [RefusalCode, string]>> = {
  ENOENT: [404, 'does not exist'],
  EACCES: DENIED,
  EPERM: DENIED,
  ENOTEMPTY: [409, 'is a directory that is not empty'],
  EISDIR: [409, 'is a directory'],
  ENOTDIR: [409, 'is not a directory'],
  EBUSY: [409, 'is a mount point, so it cannot be replaced, moved or removed'],
  EXDEV: [409, "cannot be moved to another volume, or out of the image's layer; copy it instead"],
  ENAMETOOLONG: [400, 'has a name that is too long'],
  EMFILE: [429, 'cannot be opened now, since the agent has too many open files; try again'],
};

/** Runs `task`, and names `path` in what goes wrong. A system call's own message would name a descriptor. */
export async function about<Result>(path: string, task: () => Promise<Result>): Promise<Result> {
  try {
    return await task();
  } catch (error) {
    if (error instanceof Refusal) throw error;
    const [status, reason] = explain(error);
    throw new Refusal(status, 'resolve', `${JSON.stringify(path || '.')} ${reason}`);
  }
}

function explain(error: unknown): readonly [RefusalCode, string] {
  if (error instanceof Problem) return [error.status, error.message];
  if (error instanceof FileChanged) return [409, error.message];
  return BY_CODE[(error as NodeJS.ErrnoException).code ?? ''] ?? [409, reasonFor(error)];
}
