import { constants } from 'node:fs';
import type { Attributes, FileEntry } from 'ssh2';
import type { FileInfo } from '../../../protocol/files.js';
import { SftpError, STATUS } from './status.js';

const TYPES = {
  file: [constants.S_IFREG, '-'],
  directory: [constants.S_IFDIR, 'd'],
  symlink: [constants.S_IFLNK, 'l'],
  other: [constants.S_IFIFO, 'p'],
} as const;
const PERMISSIONS = 0o777;
const UMASK = 0o022;

/** What a request sets. ssh2 leaves out each field that it does not have. */
export type Changes = Partial<Attributes>;

/** No owner is given, since the agent tells none. */
export function attributesOf({ type, size, mode, modified }: Omit<FileInfo, 'name'>): Attributes {
  const time = Math.max(0, Math.floor(Date.parse(modified) / 1000));
  return { mode: TYPES[type][0] | mode, size, atime: time, mtime: time } as Attributes;
}

/** With a line as `ls -l` prints it, which sftp shows as it is. */
export function entryOf(info: FileInfo): FileEntry {
  const { name, type, size, mode, modified } = info;
  const permissions = [...'rwxrwxrwx'].map((letter, index) => (mode & (0o400 >> index) ? letter : '-'));
  const [, month, day, year] = new Date(modified).toDateString().split(' ');
  const longname = `${TYPES[type][1]}${permissions.join('')} 1 - - ${`${size}`.padStart(12)} ${month} ${day} ${year} ${name}`;
  return { filename: name, longname, attrs: attributesOf(info) };
}

/** The mode of a new file or directory, as a server with the usual umask would make it. */
export function newModeOf({ mode }: Changes): number | undefined {
  return mode === undefined ? undefined : mode & PERMISSIONS & ~UMASK;
}

/** As `setAttributes` takes them. Undefined if there is nothing to set. */
export function modeAndTimeOf({
  mode,
  mtime,
  uid,
}: Changes): { mode?: number; modified?: string } | undefined {
  if (uid !== undefined) throw new SftpError(STATUS.unsupported, "SFTP cannot change a file's owner");
  if (mode === undefined && mtime === undefined) return undefined;
  return {
    ...(mode !== undefined && { mode: mode & PERMISSIONS }),
    ...(mtime !== undefined && { modified: new Date(mtime * 1000).toISOString() }),
  };
}
