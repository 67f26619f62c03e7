import { field, textAt } from '../../contract/dot-path.js';
import { type FileInfo, MAX_PAGE_ENTRIES } from '../../protocol/files.js';
import { SluiceError } from '../errors.js';
import { type FileCalls, isJson, jsonOf, malformed } from './calls.js';

const TYPES = ['file', 'directory', 'symlink', 'other'] as const;

export async function statFile(
  calls: FileCalls,
  path: string,
  follow: boolean,
  signal: AbortSignal | undefined,
): Promise<FileInfo> {
  return infoIn(await jsonOf(await calls.request(path, { op: 'stat', follow }, { signal })));
}

export async function* listDirectory(
  calls: FileCalls,
  path: string,
  signal: AbortSignal | undefined,
): AsyncGenerator<FileInfo> {
  let next: string | undefined;
  do {
    const response = await calls.request(path, { limit: MAX_PAGE_ENTRIES, continue: next }, { signal });
    if (!isJson(response)) {
      response.on('error', () => {}).destroy();
      throw new SluiceError(`${JSON.stringify(path)} is not a directory`, 409);
    }
    const page = await jsonOf(response);
    const [entries, last] = [field(page, 'entries'), next];
    next = textAt(page, 'continue');
    if (!Array.isArray(entries) || (next && next === last)) throw malformed();
    for (const info of entries.map(infoIn)) {
      // Callers join it to paths of their own.
      if (/^\.{0,2}$|[/\0]/.test(info.name)) throw malformed();
      yield info;
    }
  } while (next);
}

/** The workload may answer anything. */
function infoIn(entry: unknown): FileInfo {
  const [name, modified, etag, target] = ['name', 'modified', 'etag', 'target'].map((key) =>
    textAt(entry, key),
  );
  const [size, mode] = [field(entry, 'size'), field(entry, 'mode')];
  const type = TYPES.find((each) => each === field(entry, 'type'));
  if (!name || !type || !modified || typeof size !== 'number' || typeof mode !== 'number') throw malformed();
  return { name, type, size, mode: mode & 0o777, modified, ...(etag && { etag }), ...(target && { target }) };
}
