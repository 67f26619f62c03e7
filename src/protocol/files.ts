// What the agent's `/files`, the gateway and the client agree on.

/** The gateway sets it to `read` or `write`, once it has checked that right. No caller's `Sluice-*` header is relayed. */
export const FILES_RIGHT_HEADER = 'sluice-files';
/** On each of the agent's answers, so that a missing file is told apart from a missing route. */
export const FILES_VERSION_HEADER = 'x-files-version';

export const MAX_PAGE_ENTRIES = 10_000;
/** A page ends with the entry that passes this. */
export const MAX_PAGE_BYTES = 1024 * 1024;

export interface FileInfo {
  readonly name: string;
  /** `other` is a FIFO, a socket, a device, or anything whose name or target is not UTF-8. */
  readonly type: 'file' | 'directory' | 'symlink' | 'other';
  readonly size: number;
  /** The permission bits. */
  readonly mode: number;
  /** As in RFC 3339. */
  readonly modified: string;
  /** Of a file. */
  readonly etag?: string | undefined;
  /** Of a link. */
  readonly target?: string | undefined;
}

export interface DirectoryPage {
  readonly entries: readonly FileInfo[];
  /** If there is more: the parameter `continue` of the next page. */
  readonly continue?: string | undefined;
}

/**
 * Whether a link that lies `depth` directories below the top of a tree leads into that tree.
 * `..` may only come first: after a name, which may be a link too, it could lead anywhere.
 */
export function leadsInside(target: string, depth: number): boolean {
  if (target === '' || /^\/|^[a-z]:|[\\\0]/i.test(target)) return false;
  const names = target.split('/').filter((name) => name !== '' && name !== '.');
  const ups = names.lastIndexOf('..') + 1;
  return ups <= depth && names.slice(0, ups).every((name) => name === '..');
}

/** Whether a path can only be that of a directory, as `docs/` and `docs/.` can. */
export function namesDirectory(path: string): boolean {
  return /\/\.{0,2}$/.test(path);
}
