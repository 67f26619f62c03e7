import {
  closeSync,
  existsSync,
  fchmodSync,
  fchownSync,
  lstatSync,
  mkdirSync,
  openSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { dirname } from 'node:path';

/** The new text is written to a lock file, which kubectl heeds and which then takes the file's place. */
export function replaceFile(
  path: string,
  edit: (text: string) => string,
  encoding: BufferEncoding = 'utf8',
): void {
  const exists = existsSync(path);
  if (!exists && lstatSync(path, { throwIfNoEntry: false }))
    throw new Error(`${path} is a link to a file that is not there`);
  const file = exists ? realpathSync(path) : path;
  const lock = `${file}.lock`;
  mkdirSync(dirname(file), { recursive: true });
  const descriptor = openSync(lock, 'wx', 0o600);
  try {
    const old = exists && statSync(file);
    if (old) fchmodSync(descriptor, old.mode);
    // Under sudo, the file must stay its owner's.
    if (old && process.getuid?.() === 0) fchownSync(descriptor, old.uid, old.gid);
    writeFileSync(descriptor, edit(exists ? readFileSync(file, encoding) : ''), { encoding, flush: true });
    renameSync(lock, file);
  } catch (error) {
    rmSync(lock, { force: true });
    throw error;
  } finally {
    closeSync(descriptor);
  }
}
